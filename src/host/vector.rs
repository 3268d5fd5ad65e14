//! Tests and sets bits of one cache line with AVX2, on processors that have it.
//!
//! `places` packs up to seven bit numbers of 9 bits each, lowest first, and `count` says how many.
//! Each function answers whether all of those bits were set, or `None` without AVX2.

#[inline]
pub fn all_set(line: &[u8; 64], places: u64, count: u32) -> Option<bool> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return Some(unsafe { avx2::all_set(line, places, count) });
    }
    let _ = (line, places, count);
    None
}

#[inline]
pub fn set_all(line: &mut [u8; 64], places: u64, count: u32) -> Option<bool> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return Some(unsafe { avx2::set_all(line, places, count) });
    }
    let _ = (line, places, count);
    None
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    fn halves(line: &[u8; 64]) -> [__m256i; 2] {
        // SAFETY: the sizes are equal, and any bytes are a vector.
        unsafe { std::mem::transmute(*line) }
    }

    /// A lane for each place: it picks the 32-bit word that holds its bit.
    #[target_feature(enable = "avx2")]
    pub fn all_set(line: &[u8; 64], places: u64, count: u32) -> bool {
        let packed = _mm256_set1_epi64x(places as i64);
        let even = _mm256_srlv_epi64(packed, _mm256_setr_epi64x(0, 18, 36, 54));
        let odd = _mm256_srlv_epi64(packed, _mm256_setr_epi64x(9, 27, 45, 63));
        let places = _mm256_blend_epi32::<0b1010_1010>(even, _mm256_slli_epi64::<32>(odd));

        let ([low, high], index) = (halves(line), _mm256_srli_epi32::<5>(places));
        let words = _mm256_blendv_ps(
            _mm256_castsi256_ps(_mm256_permutevar8x32_epi32(low, index)),
            _mm256_castsi256_ps(_mm256_permutevar8x32_epi32(high, index)),
            _mm256_castsi256_ps(_mm256_slli_epi32::<23>(places)),
        );
        let to_the_sign = _mm256_andnot_si256(places, _mm256_set1_epi32(31));
        let signs = _mm256_sllv_epi32(_mm256_castps_si256(words), to_the_sign);
        (_mm256_movemask_ps(_mm256_castsi256_ps(signs)) as u32).trailing_ones() >= count
    }

    /// A lane for each word of the line: a shift by 32 or more, or by less than 0, gives it no bit.
    #[target_feature(enable = "avx2")]
    pub fn set_all(line: &mut [u8; 64], mut places: u64, count: u32) -> bool {
        let first_bits = [
            _mm256_setr_epi32(0, 32, 64, 96, 128, 160, 192, 224),
            _mm256_setr_epi32(256, 288, 320, 352, 384, 416, 448, 480),
        ];
        let (mut masks, one) = ([_mm256_setzero_si256(); 2], _mm256_set1_epi32(1));
        for _ in 0..count {
            let place = _mm256_set1_epi32((places % 512) as i32);
            for (mask, first) in masks.iter_mut().zip(first_bits) {
                let bit = _mm256_sllv_epi32(one, _mm256_sub_epi32(place, first));
                *mask = _mm256_or_si256(*mask, bit);
            }
            places >>= 9;
        }
        let [low, high] = halves(line);
        let new = [_mm256_or_si256(low, masks[0]), _mm256_or_si256(high, masks[1])];
        // SAFETY: the sizes are equal, and any vector is bytes.
        *line = unsafe { std::mem::transmute::<[__m256i; 2], [u8; 64]>(new) };
        _mm256_testc_si256(low, masks[0]) & _mm256_testc_si256(high, masks[1]) == 1
    }
}
