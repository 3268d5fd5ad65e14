use crate::watch::Snapshot;
use hyper::StatusCode;
#[derive(Default)]
pub struct Explainer {}
impl Explainer {
    pub fn explain(&self, _: &str, _: &Snapshot) -> Result<String, (StatusCode, String)> {
        todo!()
    }
}
