//! A server that clients must refuse.

use crate::{Server, module_path, skip};
use std::{env, fs};

impl Server {
    /// Restarts it with `GUARD_OLD_MODULE`. Without that it says that the test is skipped, and is false.
    pub fn downgrade(&mut self) -> bool {
        let Some(old) = env::var_os("GUARD_OLD_MODULE") else {
            skip("everything", "GUARD_OLD_MODULE is not set");
            return false;
        };
        let old = fs::canonicalize(old).expect("GUARD_OLD_MODULE names a file");
        let path = self.dir().join("redis.conf");
        let [new, old] = [module_path(), &old].map(|it| it.display().to_string());
        let config = fs::read_to_string(&path).expect("redis.conf").replace(&new, &old);
        fs::write(path, config).expect("redis.conf is written");
        self.restart();
        true
    }
}
