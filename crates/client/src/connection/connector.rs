//! Opens connections to one server, to the primary that Sentinel names, or to a cluster.

use super::clients::{
    bad_setting, client, cluster_builder, each_sentinel, parse, parse_all, sentinel_client,
    service_of, with_certificates,
};
use super::deadline::LONGEST_SERVER_WAIT;
use super::node::track;
use super::settings::{Settings, Target};
use super::topology::Primary;
use super::wire::{Connection, within};
use crate::error::{Error, Result};
use futures_util::future::join_all;
use parking_lot::Mutex;
use redis::aio::AsyncPushSender;
use redis::cluster::ClusterClient;
use redis::sentinel::SentinelClient;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, ErrorKind, RedisResult,
};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

enum Way {
    Server(Box<Client>),
    Sentinel(Box<Sentinels>),
    Cluster { shared: Box<ClusterClient>, waiting: Box<ClusterClient>, seeds: Vec<ConnectionInfo> },
}

struct Sentinels {
    client: tokio::sync::Mutex<SentinelClient>,
    /// The same, one by one.
    each: Vec<ConnectionInfo>,
    service: String,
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
    pub fn new(settings: &Settings, pushes: Arc<dyn AsyncPushSender>) -> Result<Self> {
        let (tls, timeout) = (settings.tls.as_ref(), settings.timeout);
        let way = match &settings.target {
            Target::Server(url) => Way::Server(client(parse(url)?, tls)?.into()),
            Target::Sentinel { sentinels, primary } => {
                let (sentinels, primary) = (parse_all(sentinels)?, parse(primary)?);
                Way::Sentinel(Box::new(Sentinels {
                    client: sentinel_client(&sentinels, &primary, tls)?.into(),
                    each: each_sentinel(&sentinels, tls)?,
                    service: service_of(&primary)?.to_owned(),
                    primary: Mutex::default(),
                }))
            }
            Target::Cluster(urls) => {
                let nodes = parse_all(urls)?;
                let builder = |limit| cluster_builder(&nodes, settings).response_timeout(limit);
                let shared = builder(timeout).push_sender(pushes.clone()).build();
                let waiting = builder(timeout.saturating_add(LONGEST_SERVER_WAIT)).build();
                Way::Cluster {
                    shared: Box::new(shared.map_err(bad_setting)?),
                    waiting: Box::new(waiting.map_err(bad_setting)?),
                    seeds: nodes
                        .iter()
                        .map(|node| with_certificates(node, tls))
                        .collect::<Result<_>>()?,
                }
            }
        };
        Ok(Self { way, timeout, is_tracking: settings.is_tracking, pushes })
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.way, Way::Cluster { .. })
    }

    pub fn has_sentinel(&self) -> bool {
        matches!(self.way, Way::Sentinel(_))
    }

    /// What the first Sentinel to answer says of each server, as a line of `field=value` words.
    pub async fn sentinel_view(&self) -> RedisResult<String> {
        let mut view = Ok(String::new());
        let Way::Sentinel(sentinels) = &self.way else { return view };
        for sentinel in &sentinels.each {
            view = within(self.timeout, self.view_of(sentinel, &sentinels.service)).await;
            if view.is_ok() {
                break;
            }
        }
        view
    }

    async fn view_of(&self, sentinel: &ConnectionInfo, service: &str) -> RedisResult<String> {
        type Server = BTreeMap<String, String>;
        let (client, config) = (Client::open(sentinel.clone())?, self.config());
        let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        let mut asks = redis::pipe();
        for what in ["MASTER", "REPLICAS", "SENTINELS"] {
            asks.cmd("SENTINEL").arg(what).arg(service);
        }
        let (primary, replicas, peers): (Server, Vec<Server>, Vec<Server>) =
            asks.query_async(&mut connection).await?;
        let line = |server: &Server| {
            server
                .iter()
                .map(|(field, value)| [field, "=", value, " "].concat())
                .collect::<String>()
        };
        Ok(Vec::from_iter([primary].iter().chain(&replicas).chain(&peers).map(line)).join("\n"))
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
        let Some(seed) = self.seeds().first() else {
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

    /// Why a first connection failed, if waiting will not help. The library reports a refused
    /// certificate, and whatever a cluster's nodes said, as failures of the network.
    pub async fn lasting_cause(&self, failure: &Error) -> Option<Error> {
        if !failure.is_unavailable() || failure.to_string().contains("certificate") {
            return Some(failure.clone());
        }
        let attempts = self.seeds().iter().map(|seed| async {
            let client = Client::open(seed.clone())?;
            client.get_multiplexed_async_connection_with_config(&self.config()).await
        });
        let failures = join_all(attempts).await.into_iter().filter_map(RedisResult::err);
        failures.map(cannot_connect).find(|failure| !failure.is_unavailable())
    }

    fn seeds(&self) -> &[ConnectionInfo] {
        if let Way::Cluster { seeds, .. } = &self.way { seeds } else { &[] }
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
