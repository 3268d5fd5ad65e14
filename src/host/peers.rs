//! What the server knows of its replicas.

use super::{Context, OK, c_string};
use redis_module::raw;
use std::ffi::{CStr, c_char, c_int};

const NODE_ID_BYTES: usize = raw::REDISMODULE_NODE_ID_LEN as usize;
/// The server's `NET_IP_STR_LEN`, which it may fill.
const IP_BYTES: usize = 46;

/// One section of INFO, which is there even where the command has been renamed.
pub struct Info<'a> {
    ctx: &'a Context,
    data: *mut raw::RedisModuleServerInfoData,
}

impl Info<'_> {
    pub fn text(&self, field: &str) -> Option<&str> {
        // SAFETY: the report is live, and owns the text. For a field that it lacks, that is null.
        unsafe {
            let text = api!(RedisModule_ServerInfoGetFieldC)(self.data, c_string(field).as_ptr());
            (!text.is_null()).then(|| CStr::from_ptr(text))?.to_str().ok()
        }
    }

    pub fn number(&self, field: &str) -> Option<u64> {
        self.text(field)?.parse().ok()
    }
}

impl Drop for Info<'_> {
    fn drop(&mut self) {
        // SAFETY: the context is live, and the report is freed once.
        unsafe { api!(RedisModule_FreeServerInfo)(self.ctx.raw(), self.data) }
    }
}

pub struct ClusterReplica {
    pub address: String,
    /// Most primaries have found it down, or it is set never to take over.
    pub is_out_of_the_running: bool,
}

impl Context {
    pub fn info(&mut self, section: &CStr) -> Info<'_> {
        // SAFETY: the context is live, and the name is a C string.
        let data = unsafe { api!(RedisModule_GetServerInfo)(self.raw(), section.as_ptr()) };
        Info { ctx: self, data }
    }

    /// The nodes that the cluster has down as this one's replicas. `None` outside a cluster.
    pub fn cluster_replicas(&self) -> Option<Vec<ClusterReplica>> {
        let mut count = 0;
        // SAFETY: the list is null or has `count` ids, which like this node's own are of a fixed
        // length. They are copied before it is freed.
        let (me, ids) = unsafe {
            let list = api!(RedisModule_GetClusterNodesList)(self.raw(), &mut count);
            if list.is_null() {
                return None;
            }
            let copy = |id: *const c_char| *id.cast::<[u8; NODE_ID_BYTES]>();
            let ids = Vec::from_iter((0..count).map(|index| copy(*list.add(index))));
            api!(RedisModule_FreeClusterNodesList)(list);
            (copy(api!(RedisModule_GetMyClusterID)()), ids)
        };
        Some(ids.iter().filter_map(|id| self.replica_of(&me, id)).collect())
    }

    fn replica_of(&self, primary: &[u8], id: &[u8]) -> Option<ClusterReplica> {
        let (mut ip, mut its_primary) = ([0u8; IP_BYTES + 1], [0u8; NODE_ID_BYTES + 1]);
        let (mut port, mut flags): (c_int, c_int) = (0, 0);
        let id = c_string(&String::from_utf8_lossy(id));
        // SAFETY: the id is a C string, and each buffer is as long as the server takes it to be.
        let status = unsafe {
            api!(RedisModule_GetClusterNodeInfo)(
                self.raw(),
                id.as_ptr(),
                ip.as_mut_ptr().cast(),
                its_primary.as_mut_ptr().cast(),
                &mut port,
                &mut flags,
            )
        };
        let out = raw::REDISMODULE_NODE_FAIL | raw::REDISMODULE_NODE_NOFAILOVER;
        let ip = CStr::from_bytes_until_nul(&ip).ok()?.to_string_lossy();
        (status == OK && its_primary.starts_with(primary)).then(|| ClusterReplica {
            address: format!("{ip}:{port}"),
            is_out_of_the_running: flags as u32 & out != 0,
        })
    }
}
