//! Credentials, TLS, and the errors of a wrong set-up.

use crate::support::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use redis_guard_client::{ClientTlsConfig, Error, Guard, GuardBuilder, TlsCertificates};
use std::fs;
use testkit::{Cluster, PATIENCE, Sentinel, Server, eventually, free_port};

async fn refusal(builder: GuardBuilder) -> Error {
    builder.connect().await.err().expect("the connection is refused")
}

/// Uses every kind of connection: the shared one, one for waiting, and one to each primary.
pub async fn exercise(guard: &Guard) {
    let (orders, database) = (orders_of(guard), Database::with_rows([1]));
    assert_eq!(database.get(&orders, 1).await, loaded("v1"));
    assert_eq!(database.get(&orders, 1).await, hit("v1"));
    database.set(100, "tagged");
    for _ in 0..2 {
        assert_eq!(database.get_tagged(&orders, &[100]).await, [loaded("tagged")]);
        guard.invalidate_tag("all").await.unwrap();
    }
    let _held = guard.lock("lock:a", PATIENCE, ms(0)).await.unwrap().unwrap();
    assert!(guard.lock("lock:a", PATIENCE, ms(200)).await.unwrap().is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_a_password_and_a_database_come_from_the_url() {
    let server = Server::with_config("user app on >s3cret ~* +@all", &[]);
    let mut admin = server.connect();
    admin.call("CONFIG SET requirepass other");
    let url = |login: &str| format!("redis://{login}127.0.0.1:{}/2", server.port);
    for login in ["", "app:wrong-s3cret@"] {
        let error = refusal(Guard::builder(&url(login))).await;
        assert!(matches!(error, Error::Rejected { .. }), "{error}");
        assert!(!error.to_string().contains("s3cret"));
    }
    exercise(&Guard::builder(&url("app:s3cret@")).timeout(PATIENCE).connect().await.unwrap()).await;
    assert_eq!(admin.pipeline(["SELECT 2", "GET order:1"])[1], "v1");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_who_may_not_track_is_told_at_the_start() {
    let server = Server::with_config("user app on >pw ~* +@all -client|tracking", &[]);
    let builder = Guard::builder(&format!("redis://app:pw@127.0.0.1:{}", server.port));
    let error = refusal(builder.clone().local_cache(10)).await.to_string();
    assert!(error.contains("client|tracking"), "{error}");
    exercise(&builder.timeout(PATIENCE).connect().await.unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_checks_both_sides() {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let certificate = certificate.signed_by(&key, &authority).unwrap().pem();

    let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
    let mut config = format!("tls-port {port}");
    for (name, pem) in
        [("ca-cert", authority.pem()), ("cert", certificate.clone()), ("key", key.serialize_pem())]
    {
        fs::write(dir.path().join(name), pem).unwrap();
        config += &format!("\ntls-{name}-file \"{}\"", dir.path().join(name).display());
    }
    let server = Server::with_config(&config, &[]);

    let root_cert = Some(authority.pem().into_bytes());
    let client_tls = Some(ClientTlsConfig {
        client_cert: certificate.into(),
        client_key: key.serialize_pem().into(),
    });
    let builder = Guard::builder(&format!("rediss://127.0.0.1:{port}")).timeout(PATIENCE);
    let error = refusal(builder.clone().start_in_outage(true)).await.to_string();
    assert!(error.contains("certificate"), "{error}");
    let anonymous = TlsCertificates { client_tls: None, root_cert: root_cert.clone() };
    refusal(builder.clone().tls(anonymous)).await;

    let certificates = TlsCertificates { client_tls, root_cert };
    let error = refusal(Guard::builder(&server.url()).tls(certificates.clone())).await;
    assert_eq!(error.to_string(), "certificates need a rediss:// URL");
    exercise(&builder.tls(certificates.clone()).local_cache(10).connect().await.unwrap()).await;

    drop(server);
    let cluster = "cluster-enabled yes\ntls-cluster yes\nuser app on >pw ~* +@all";
    let node =
        Server::with_config(&format!("{config}\n{cluster}\ncluster-port {}", free_port()), &[]);
    let mut admin = node.connect();
    admin.pipeline(["CLUSTER ADDSLOTSRANGE 0 16383", "CONFIG SET requirepass other"]);
    eventually("it is up", || admin.call("CLUSTER INFO").to_string().contains("cluster_state:ok"));
    let builder = Guard::cluster([format!("rediss://app:pw@127.0.0.1:{port}")]).timeout(PATIENCE);
    exercise(&builder.tls(certificates).connect().await.unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_server_or_module_is_named() {
    let (mut server, database) = (Server::without_module(&[]), Database::with_rows([1]));
    let read = database.try_get(&orders(&server).await, 1).await;
    assert!(matches!(read, Err(Error::ModuleMissing)), "{read:?}");
    server.kill();
    assert!(refusal(builder(&server)).await.is_unavailable());
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_settings_are_named() {
    let server = Server::start();
    for (builder, cause) in [
        (Guard::builder("localhost"), "URL"),
        (Guard::cluster(Vec::<String>::new()), "at least one URL"),
        (builder(&server).timeout(ms(0)), "timeout"),
        (builder(&server).outage_loads(0), "outage_loads"),
    ] {
        let error = refusal(builder).await;
        assert!(matches!(&error, Error::Config(text) if text.contains(cause)), "{error}");
    }
    let guard = connect(&server).await;
    for (cache, cause) in [
        (guard.cache(""), "prefix"),
        (guard.cache("a:").shards(0), "shards"),
        (guard.cache("a:").ttl(ms(0)), "ttl"),
        (guard.cache("a:").jitter(ms(5)), "jitter"),
        (guard.cache("a:").null_ttl(ms(300_001)), "null_ttl"),
    ] {
        assert!(cache.build().is_err_and(|error| error.to_string().starts_with(cause)), "{cause}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_the_client_closes_its_connections() {
    let server = Server::start();
    exercise(&connect(&server).await).await;
    let mut admin = server.connect();
    eventually("only this connection is left", || admin.info_int("connected_clients") == 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn starting_in_an_outage_excuses_no_wrong_password_or_setting() {
    let (server, cluster) = (Server::start(), Cluster::start(1, false, &[]));
    let replica = server.replica(&[]);
    let sentinel = Sentinel::watching(&server);
    let stranger = |url: String| url.replace("//", "//nobody:wrong@");
    for builder in [
        Guard::builder(&stranger(replica.url())),
        Guard::cluster(cluster.urls().into_iter().map(stranger)),
        Guard::sentinel(
            [sentinel.server.url()],
            &stranger(format!("redis://{}", Sentinel::SERVICE)),
        ),
        Guard::sentinel(
            [stranger(sentinel.server.url())],
            &format!("redis://{}", Sentinel::SERVICE),
        ),
        Guard::cluster([server.url()]),
        Guard::builder("localhost"),
    ] {
        let error = refusal(builder.timeout(PATIENCE).start_in_outage(true)).await;
        assert!(!error.is_unavailable(), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_older_module_is_refused_on_one_server_and_on_any_primary_of_a_cluster() {
    let (mut server, mut cluster) = (Server::start(), testkit::Cluster::start(2, false, &[]));
    if !server.downgrade() || !cluster.nodes[1].downgrade() {
        return;
    }
    let seed = Guard::cluster([cluster.nodes[0].url()]);
    for builder in [builder(&server), builder(&server).start_in_outage(true), seed] {
        let error = builder.connect().await.err().expect("a refusal").to_string();
        assert!(error.contains("0.1.0") && error.contains("upgrade the module first"), "{error}");
    }
}
