//! One self-signed certificate, which every server of a run shows and everyone trusts.

use rcgen::{CertifiedKey, KeyPair};
use redis::io::tcp::TcpSettings;
use redis::{Client, IntoConnectionInfo, RedisResult, TlsCertificates};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

static IDENTITY: LazyLock<CertifiedKey<KeyPair>> = LazyLock::new(|| {
    rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate")
});

/// Lines for redis.conf. With no plain port, replication and the cluster bus use TLS too.
pub fn config(dir: &Path, port: u16) -> String {
    let files = [("cert", IDENTITY.cert.pem()), ("key", IDENTITY.signing_key.serialize_pem())];
    for (name, pem) in files {
        fs::write(dir.join(name), pem).expect("the file is written");
    }
    format!(
        "port 0\ntls-port {port}\ntls-cert-file cert\ntls-key-file key\ntls-ca-cert-file cert\n\
         tls-auth-clients no\ntls-replication yes\ntls-cluster yes"
    )
}

pub fn client(url: &str) -> RedisResult<Client> {
    // A handshake's small writes would each wait for a delayed acknowledgement.
    let no_delay = TcpSettings::default().set_nodelay(true);
    let trust = TlsCertificates { client_tls: None, root_cert: Some(IDENTITY.cert.pem().into()) };
    Client::build_with_tls(url.into_connection_info()?.set_tcp_settings(no_delay), trust)
}
