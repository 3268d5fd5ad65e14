//! The longest of a set of prefixes that a key starts with. Every hit asks, so it is a trie with
//! one step for each byte and no comparisons.

#[derive(Clone, Copy, Default)]
struct Node {
    /// The longest prefix on the way here.
    longest: u16,
    /// Children stand side by side from `first_child`, one for each byte from `lowest_byte`.
    lowest_byte: u8,
    children: u8,
    first_child: u32,
}

pub struct Prefixes(Vec<Node>);

impl Prefixes {
    /// `sorted` starts with the empty prefix.
    pub fn new(sorted: &[&str]) -> Self {
        let mut trie = Self(vec![Node::default()]);
        let numbered: Vec<_> = sorted.iter().map(|prefix| prefix.as_bytes()).zip(0..).collect();
        trie.branch(0, &numbered, 0);
        trie
    }

    /// `prefixes` are those that pass through `node`, which is `depth` bytes in.
    fn branch(&mut self, node: usize, mut prefixes: &[(&[u8], u16)], depth: usize) {
        if let [(prefix, index), longer @ ..] = prefixes
            && prefix.len() == depth
        {
            (self.0[node].longest, prefixes) = (*index, longer);
        }
        let (Some(first), Some(last)) = (prefixes.first(), prefixes.last()) else { return };
        let (longest, lowest_byte, first_child) =
            (self.0[node].longest, first.0[depth], self.0.len());
        // UTF-8 has no byte 255, so this cannot overflow.
        let children = last.0[depth] - lowest_byte + 1;
        self.0[node] = Node { longest, lowest_byte, children, first_child: first_child as u32 };
        self.0.resize(first_child + usize::from(children), Node { longest, ..Node::default() });
        for group in prefixes.chunk_by(|one, other| one.0[depth] == other.0[depth]) {
            let child = first_child + usize::from(group[0].0[depth] - lowest_byte);
            self.branch(child, group, depth + 1);
        }
    }

    /// Its index in the list that was given.
    #[inline]
    pub fn longest(&self, key: &[u8]) -> usize {
        let mut node = self.0[0];
        for byte in key {
            let child = byte.wrapping_sub(node.lowest_byte);
            if child >= node.children {
                break;
            }
            node = self.0[node.first_child as usize + usize::from(child)];
        }
        node.longest.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn it_agrees_with_trying_every_prefix(
            mut set in prop::collection::btree_set("[ac\0é]{0,4}", 0..30),
            key in "[abc\0é]{0,6}",
        ) {
            set.insert(String::new());
            let sorted: Vec<&str> = set.iter().map(String::as_str).collect();
            let expected = sorted.iter().rposition(|prefix| key.starts_with(prefix));
            prop_assert_eq!(Some(Prefixes::new(&sorted).longest(key.as_bytes())), expected);
        }
    }
}
