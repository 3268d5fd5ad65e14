//! Turns URLs and certificates into the library's clients.

use super::settings::Settings;
use crate::error::{Error, Result, require};
use redis::cluster::ClusterClientBuilder;
use redis::io::tcp::TcpSettings;
use redis::sentinel::{SentinelClient, SentinelServerType};
use redis::{
    Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, ProtocolVersion, TlsCertificates,
};

/// Enough for a MOVED and then an ASK. The library also spends them on TRYAGAIN, which we can
/// only act on once they are gone, so they are few and quick.
const CLUSTER_RETRIES: u32 = 4;

pub(super) fn bad_setting(cause: redis::RedisError) -> Error {
    Error::Config(format!("bad connection settings: {cause}"))
}

fn no_delay() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

/// The error leaves the URL out: it may hold a password.
pub(super) fn parse(url: &str) -> Result<ConnectionInfo> {
    let info = url.into_connection_info().map_err(|cause| {
        Error::Config(format!("expected a URL such as redis://host:6379 or rediss://…: {cause}"))
    })?;
    // Invalidations come as RESP3 pushes.
    let redis = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
    Ok(info.set_redis_settings(redis).set_tcp_settings(no_delay()))
}

pub(super) fn parse_all(urls: &[String]) -> Result<Vec<ConnectionInfo>> {
    require(!urls.is_empty(), "at least one URL is needed")?;
    urls.iter().map(|url| parse(url)).collect()
}

fn is_tls(info: &ConnectionInfo) -> bool {
    matches!(info.addr(), ConnectionAddr::TcpTls { .. })
}

pub(super) fn client(info: ConnectionInfo, tls: Option<&TlsCertificates>) -> Result<Client> {
    require(tls.is_none() || is_tls(&info), "certificates need a rediss:// URL")?;
    match tls {
        Some(certificates) => Client::build_with_tls(info, certificates.clone()),
        None => Client::open(info),
    }
    .map_err(bad_setting)
}

pub(super) fn with_certificates(
    info: &ConnectionInfo,
    tls: Option<&TlsCertificates>,
) -> Result<ConnectionInfo> {
    Ok(client(info.clone(), tls.filter(|_| is_tls(info)))?.get_connection_info().clone())
}

pub(super) fn cluster_builder(
    nodes: &[ConnectionInfo],
    settings: &Settings,
) -> ClusterClientBuilder {
    let builder = ClusterClientBuilder::new(nodes.to_vec())
        .use_protocol(ProtocolVersion::RESP3)
        .tcp_settings(no_delay())
        .connection_timeout(settings.timeout)
        .retries(CLUSTER_RETRIES)
        .min_retry_wait(1)
        .max_retry_wait(2);
    match &settings.tls {
        Some(certificates) => builder.certs(certificates.clone()),
        None => builder,
    }
}

pub(super) fn service_of(primary: &ConnectionInfo) -> Result<&str> {
    match primary.addr() {
        ConnectionAddr::Tcp(service, _) | ConnectionAddr::TcpTls { host: service, .. } => {
            Ok(service)
        }
        _ => Err(Error::Config("the primary's URL must be redis://service-name".into())),
    }
}

/// The first one's credentials serve for all, here and in `sentinel_client`.
pub(super) fn each_sentinel(
    sentinels: &[ConnectionInfo],
    tls: Option<&TlsCertificates>,
) -> Result<Vec<ConnectionInfo>> {
    let like_first = |it: &ConnectionInfo| sentinels[0].clone().set_addr(it.addr().clone());
    sentinels.iter().map(|it| with_certificates(&like_first(it), tls)).collect()
}

pub(super) fn sentinel_client(
    sentinels: &[ConnectionInfo],
    primary: &ConnectionInfo,
    tls: Option<&TlsCertificates>,
) -> Result<SentinelClient> {
    let service = service_of(primary)?;
    require(tls.is_none() || is_tls(primary), "certificates need a rediss:// URL")?;
    let addresses = sentinels.iter().map(|sentinel| sentinel.addr().clone());
    let mut builder =
        redis::sentinel::SentinelClientBuilder::new(addresses, service, SentinelServerType::Master)
            .map_err(bad_setting)?
            .set_client_to_redis_protocol(ProtocolVersion::RESP3)
            .set_client_to_redis_tcp_settings(no_delay())
            .set_client_to_redis_db(primary.redis_settings().db());
    if is_tls(primary) {
        builder = builder.set_client_to_redis_tls_mode(redis::TlsMode::Secure);
    }
    if let Some(certificates) = tls {
        builder = builder.set_client_to_redis_certificates(certificates.clone());
        if sentinels.iter().all(is_tls) {
            builder = builder.set_client_to_sentinel_certificates(certificates.clone());
        }
    }
    if let Some(name) = primary.redis_settings().username() {
        builder = builder.set_client_to_redis_username(name);
    }
    if let Some(password) = primary.redis_settings().password() {
        builder = builder.set_client_to_redis_password(password);
    }
    let first = sentinels.first().map(ConnectionInfo::redis_settings);
    if let Some(name) = first.and_then(|first| first.username()) {
        builder = builder.set_client_to_sentinel_username(name);
    }
    if let Some(password) = first.and_then(|first| first.password()) {
        builder = builder.set_client_to_sentinel_password(password);
    }
    builder.build().map_err(bad_setting)
}
