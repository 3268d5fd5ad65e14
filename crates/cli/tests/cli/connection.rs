use crate::support::{Site, cli, lines, members, run};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use std::fs;
use tempfile::TempDir;
use testkit::{Cluster, Connection, Sentinel, Server, eventually, free_port};

const COMMANDS: [&str; 3] = ["load f", "top --interval 1ms", "serve --listen 127.0.0.1:0"];

#[test]
fn every_command_names_a_missing_server_or_module() {
    let mut server = Server::without_module(&[]);
    for command in COMMANDS {
        run(&mut cli(&server.url(), command), "1").failed("does not have the guard module");
    }
    server.kill();
    for command in COMMANDS {
        run(&mut cli(&server.url(), command), "1")
            .failed(&format!("cannot connect to 127.0.0.1:{}: Connection refused", server.port));
        run(&mut cli("localhost:1", command), "1").failed("--url must look like redis://");
    }
}

#[test]
fn a_sentinel_and_a_replica_are_refused_as_places_to_load() {
    let primary = Server::start();
    let replica = primary.replica(&[]);
    let sentinel = Sentinel::watching(&primary);
    run(&mut cli(&sentinel.server.url(), "load f"), "1").failed("is a Sentinel");
    run(&mut cli(&replica.url(), "load f"), "1").failed("READONLY");
}

#[test]
fn a_password_comes_from_the_url_or_the_environment_and_is_never_shown() {
    let server = Server::with(&["--requirepass", "s3cret"]);
    let url = |login: &str| server.url().replace("//", &format!("//{login}@"));
    run(&mut cli(&server.url(), "load f"), "1").failed("needs a password");
    let refused = run(&mut cli(&url(":wr0ng"), "load f"), "1").failed("refused the user name or");
    assert!(!refused.text.contains("wr0ng"));
    run(cli(&server.url(), "load f").env("REDISCLI_AUTH", "s3cret"), "1").succeeded("gating");
    assert!(
        !run(&mut cli(&url(":s3cret"), COMMANDS[1]), "").succeeded("HIT").text.contains("s3cret")
    );
    let help = run(cli("", "--help").env("REDIS_GUARD_URL", url(":s3cret")), "").succeeded("--url");
    assert!(!help.text.contains("s3cret"));
}

#[test]
fn the_documented_acl_rules_are_enough_in_a_cluster() {
    let manual = include_str!("../../../../docs/cli.md");
    let cluster = Cluster::start(2, false, &[]);
    for node in &cluster.nodes {
        let rules = manual.lines().filter(|line| line.starts_with("ACL SETUSER"));
        assert_eq!(node.connect().pipeline(rules), ["OK"; 3]);
        assert_eq!(node.connect().call("ACL SETUSER default off"), "OK");
    }
    let url = |user| cluster.nodes[0].url().replace("//", &format!("//{user}:PASSWORD@"));
    run(&mut cli(&url("loader"), "load orders --shards 4"), lines(0..100)).succeeded("gating");
    run(&mut cli(&url("loader"), "load users"), "1").failed("NOPERM");
    let site = Site::start(&url("watcher"), "");
    site.await_filters(&["orders:4:{*}: gating"]);
    assert!(site.get("/explain?key=order:7&filter=orders&shards=4").contains("is MISS"));
}

#[test]
fn a_unix_socket_a_database_and_resp3_are_honoured() {
    let server = Server::with(&["--unixsocket", "redis.sock"]);
    let url = format!("unix://{}/redis.sock?db=3&protocol=resp3", server.dir().display());
    run(&mut cli(&url, "load f"), lines(0..10)).succeeded("gating");
    let mut redis = Connection::open(&format!("{}/3", server.url())).unwrap();
    assert_eq!(members(&mut redis, "f", 0..10), 10);
    redis.pipeline(["GUARD.GET k"; 100]);
    let now = &Site::start(&url, "").data()["now"];
    assert_eq!(now["filters"]["listed"][0]["items"], 10);
    assert_eq!(now["hot_keys"][0][0], "k");
}

/// An authority, and one certificate from it for both ends.
struct Certificates(TempDir);

impl Certificates {
    fn new() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "authority");
        let issuer = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let (ours, key) =
            (CertificateParams::new(["127.0.0.1".into()]), KeyPair::generate().unwrap());
        let certificate = ours.unwrap().signed_by(&key, &issuer).unwrap();
        let dir = TempDir::new().unwrap();
        let files =
            [("ca", issuer.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())];
        for (name, pem) in files {
            fs::write(dir.path().join(name), pem).unwrap();
        }
        Self(dir)
    }

    fn server_args(&self) -> String {
        let dir = self.0.path().display();
        format!("--tls-ca-cert-file {dir}/ca --tls-cert-file {dir}/cert --tls-key-file {dir}/key")
    }

    fn client_args(&self) -> String {
        let dir = self.0.path().display();
        format!("--cacert {dir}/ca --cert {dir}/cert --key {dir}/key")
    }
}

#[test]
fn tls_checks_both_certificates() {
    let (certificates, port) = (Certificates::new(), free_port());
    let args = format!("--tls-port {port} {}", certificates.server_args());
    let server = Server::with(&args.split(' ').collect::<Vec<_>>());
    let url = format!("rediss://127.0.0.1:{port}");
    let load =
        |url: &str, args: &str| run(&mut cli(url, &format!("load f {args}")), lines(0..5000));

    load(&url, &Certificates::new().client_args()).failed("invalid peer certificate");
    load(&url, &format!("--cacert {}/ca", certificates.0.path().display())).failed("--cert");
    load(&url.replace("rediss", "redis"), "").failed("use rediss://");
    load(&server.url(), &certificates.client_args()).failed("need a rediss:// URL");
    load(&url, &certificates.client_args()).succeeded("gating");
    assert_eq!(members(&mut server.connect(), "f", 0..5000), 5000);
}

#[test]
fn a_cluster_with_tls_and_a_password_is_loaded_and_watched() {
    let certificates = Certificates::new();
    let args = format!("--tls-cluster yes {}", certificates.server_args());
    let cluster = Cluster::start(2, false, &args.split(' ').collect::<Vec<_>>());
    let ports = [free_port(), free_port()];
    let mut admins: Vec<_> = cluster.nodes.iter().map(Server::connect).collect();
    for (admin, port) in admins.iter_mut().zip(ports) {
        // Redis 7.0 does not announce a new tls-port by itself.
        let ports = format!("tls-port {port} cluster-announce-tls-port {port}");
        assert_eq!(admin.call(format!("CONFIG SET {ports} requirepass s3cret")), "OK");
    }
    for admin in &mut admins {
        eventually("the node knows the TLS ports", || {
            let shards = admin.call("CLUSTER SHARDS").to_string();
            ports.iter().all(|port| shards.contains(&format!("tls-port {port}")))
        });
    }
    let url = format!("rediss://:s3cret@127.0.0.1:{}", ports[0]);
    let site = Site::start(&url, &certificates.client_args());
    for port in ports {
        site.await_metric(&format!("guard_up{{node=\"127.0.0.1:{port}\"}} 1"));
    }
    let load = format!("load f --shards 4 {}", certificates.client_args());
    run(&mut cli(&url, &load), lines(0..100)).succeeded("gating");
    site.await_filters(&["f:4:{*}: gating"]);
}
