//! Opens connections to one server, to the primary that Sentinel names, or to a cluster.

use super::LONGEST_SERVER_WAIT;
use super::connection::{Connection, within};
use super::node::track;
use super::primaries::Primary;
use crate::builder::GuardBuilder;
use crate::error::{Error, Result, require};
use parking_lot::Mutex;
use redis::aio::AsyncPushSender;
use redis::cluster::{ClusterClient, ClusterClientBuilder};
use redis::io::tcp::TcpSettings;
use redis::sentinel::{SentinelClient, SentinelServerType};
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, ErrorKind, IntoConnectionInfo,
    ProtocolVersion, RedisResult, TlsCertificates,
};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

/// Enough for a MOVED and then an ASK. The library also spends them on TRYAGAIN, which we can
/// only act on once they are gone, so they are few and quick.
const CLUSTER_RETRIES: u32 = 4;

#[derive(Clone)]
pub(crate) enum Target {
    Server(String),
    Sentinel { sentinels: Vec<String>, primary: String },
    Cluster(Vec<String>),
}

enum Way {
    Server(Box<Client>),
    Sentinel(Box<Sentinels>),
    Cluster { shared: Box<ClusterClient>, waiting: Box<ClusterClient>, seed: Box<ConnectionInfo> },
}

struct Sentinels {
    client: tokio::sync::Mutex<SentinelClient>,
    /// Where the shared connection goes.
    primary: Mutex<Option<Client>>,
}

pub(super) struct Connector {
    way: Way,
    timeout: Duration,
    is_tracking: bool,
    pushes: Arc<dyn AsyncPushSender>,
}

impl Connector {
    pub fn new(settings: &GuardBuilder, pushes: Arc<dyn AsyncPushSender>) -> Result<Self> {
        let (tls, timeout) = (settings.tls.as_ref(), settings.timeout);
        let way = match &settings.target {
            Target::Server(url) => Way::Server(client(parse(url)?, tls)?.into()),
            Target::Sentinel { sentinels, primary } => Way::Sentinel(Box::new(Sentinels {
                client: sentinel_client(&parse_all(sentinels)?, &parse(primary)?, tls)?.into(),
                primary: Mutex::default(),
            })),
            Target::Cluster(urls) => {
                let nodes = parse_all(urls)?;
                let builder = |limit| cluster_builder(&nodes, settings).response_timeout(limit);
                let shared = builder(timeout).push_sender(pushes.clone()).build();
                let waiting = builder(timeout.saturating_add(LONGEST_SERVER_WAIT)).build();
                Way::Cluster {
                    shared: Box::new(shared.map_err(bad_setting)?),
                    waiting: Box::new(waiting.map_err(bad_setting)?),
                    seed: Box::new(with_certificates(&nodes[0], tls)?),
                }
            }
        };
        Ok(Self { way, timeout, is_tracking: settings.local_entries > 0, pushes })
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.way, Way::Cluster { .. })
    }

    pub async fn open_shared(&self) -> Result<Connection> {
        let attempt = async {
            let client = match &self.way {
                Way::Server(client) => Client::clone(client),
                Way::Sentinel(sentinels) => {
                    let primary = sentinels.ask().await?;
                    sentinels.primary.lock().insert(primary).clone()
                }
                Way::Cluster { shared, .. } if self.is_tracking => {
                    let nodes = shared.get_async_generic_connection().await?;
                    return Ok(Connection::TrackedCluster(nodes));
                }
                Way::Cluster { shared, .. } => {
                    return shared.get_async_generic_connection().await.map(Connection::Cluster);
                }
            };
            let config = self.config().set_push_sender(self.pushes.clone());
            let mut server = client.get_multiplexed_async_connection_with_config(&config).await?;
            if self.is_tracking {
                within(self.timeout, track(&mut server)).await?;
            }
            Ok(Connection::Single(server))
        };
        attempt.await.map_err(cannot_connect)
    }

    pub async fn open_for_waiting(&self) -> Result<Connection> {
        let attempt = async {
            let client = match &self.way {
                Way::Server(client) => Client::clone(client),
                Way::Sentinel(sentinels) => {
                    let known = sentinels.primary.lock().clone();
                    match known {
                        Some(primary) => primary,
                        None => sentinels.ask().await?,
                    }
                }
                Way::Cluster { waiting, .. } => {
                    return waiting.get_async_generic_connection().await.map(Connection::Cluster);
                }
            };
            let config = self.config();
            client
                .get_multiplexed_async_connection_with_config(&config)
                .await
                .map(Connection::Single)
        };
        within(self.timeout, attempt).await.map_err(cannot_connect)
    }

    /// With the first URL's credentials, and by name if that URL has one, as a certificate needs.
    pub async fn open_primary(&self, primary: &Primary) -> RedisResult<Connection> {
        let Way::Cluster { seed, .. } = &self.way else {
            return Err((ErrorKind::InvalidClientConfig, "this is not a cluster").into());
        };
        let mut address = seed.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut address
        {
            *port = primary.port;
            match &primary.hostname {
                Some(name) if host.parse::<IpAddr>().is_err() => host.clone_from(name),
                _ if !primary.ip.is_empty() => host.clone_from(&primary.ip),
                _ => {}
            }
        }
        let client = Client::open(seed.clone().set_addr(address))?;
        let config = self.config();
        client.get_multiplexed_async_connection_with_config(&config).await.map(Connection::Single)
    }

    /// A deposed primary goes on taking writes until Sentinel reaches it, which may be never.
    pub async fn primary_has_moved(&self) -> bool {
        let Way::Sentinel(sentinels) = &self.way else { return false };
        let Ok(named) = within(self.timeout, sentinels.ask()).await else { return false };
        let address = |client: &Client| client.get_connection_info().addr().to_string();
        sentinels.primary.lock().as_ref().map(address) != Some(address(&named))
    }

    /// Each call brings its own time limit.
    fn config(&self) -> AsyncConnectionConfig {
        AsyncConnectionConfig::new()
            .set_connection_timeout(Some(self.timeout))
            .set_response_timeout(None)
    }
}

impl Sentinels {
    async fn ask(&self) -> RedisResult<Client> {
        self.client.lock().await.async_get_client().await
    }
}

fn cannot_connect(cause: redis::RedisError) -> Error {
    Error::from_redis("cannot connect".into(), cause)
}

fn bad_setting(cause: redis::RedisError) -> Error {
    Error::Config(format!("bad connection settings: {cause}"))
}

fn no_delay() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

/// The error leaves the URL out: it may hold a password.
fn parse(url: &str) -> Result<ConnectionInfo> {
    let info = url.into_connection_info().map_err(|cause| {
        Error::Config(format!("expected a URL such as redis://host:6379 or rediss://…: {cause}"))
    })?;
    // Invalidations come as RESP3 pushes.
    let redis = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
    Ok(info.set_redis_settings(redis).set_tcp_settings(no_delay()))
}

fn parse_all(urls: &[String]) -> Result<Vec<ConnectionInfo>> {
    require(!urls.is_empty(), "at least one URL is needed")?;
    urls.iter().map(|url| parse(url)).collect()
}

fn is_tls(info: &ConnectionInfo) -> bool {
    matches!(info.addr(), ConnectionAddr::TcpTls { .. })
}

fn client(info: ConnectionInfo, tls: Option<&TlsCertificates>) -> Result<Client> {
    require(tls.is_none() || is_tls(&info), "certificates need a rediss:// URL")?;
    match tls {
        Some(certificates) => Client::build_with_tls(info, certificates.clone()),
        None => Client::open(info),
    }
    .map_err(bad_setting)
}

fn with_certificates(
    info: &ConnectionInfo,
    tls: Option<&TlsCertificates>,
) -> Result<ConnectionInfo> {
    Ok(client(info.clone(), tls.filter(|_| is_tls(info)))?.get_connection_info().clone())
}

fn cluster_builder(nodes: &[ConnectionInfo], settings: &GuardBuilder) -> ClusterClientBuilder {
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

/// The host of `primary` is the service's name. The first Sentinel's credentials serve for all.
fn sentinel_client(
    sentinels: &[ConnectionInfo],
    primary: &ConnectionInfo,
    tls: Option<&TlsCertificates>,
) -> Result<SentinelClient> {
    let (ConnectionAddr::Tcp(service, _) | ConnectionAddr::TcpTls { host: service, .. }) =
        primary.addr()
    else {
        return Err(Error::Config("the primary's URL must be redis://service-name".into()));
    };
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
