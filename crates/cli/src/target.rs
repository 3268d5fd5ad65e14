//! Reaching the server that `--url` names, the other nodes of its cluster, or Sentinel's primary.

use crate::text::positive_duration;
use anyhow::{Context, Result, anyhow, ensure};
use redis::io::tcp::TcpSettings;
use redis::{
    Client, ClientTlsConfig, Connection, ConnectionAddr, ConnectionInfo, ErrorKind, FromRedisValue,
    IntoConnectionInfo, RedisError, TlsCertificates, Value, cmd,
};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct TargetArgs {
    /// The server, or any node of a cluster: redis://[USER:PASSWORD@]HOST[:PORT][/DB],
    /// rediss://... for TLS, or unix:///PATH. REDISCLI_AUTH may hold the password
    #[arg(long, global = true, env = "REDIS_GUARD_URL", hide_env_values = true)]
    #[arg(default_value = "redis://127.0.0.1:6379")]
    url: String,
    /// Ask this Sentinel, redis://[:PASSWORD@]HOST:PORT, for the primary; repeat it for each.
    /// The host in --url is then the service's name
    #[arg(long, global = true, value_name = "URL", value_delimiter = ',')]
    #[arg(env = "REDIS_GUARD_SENTINELS", hide_env_values = true)]
    sentinel: Vec<String>,
    /// Trust this PEM certificate authority instead of the system's
    #[arg(long, global = true, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// A PEM client certificate
    #[arg(long, global = true, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The client certificate's private key
    #[arg(long, global = true, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// How long to wait for a connection or a reply
    #[arg(long, global = true, value_name = "DURATION", default_value = "10s")]
    #[arg(value_parser = positive_duration)]
    timeout: Duration,
}

#[derive(Clone)]
pub struct Target {
    info: ConnectionInfo,
    sentinels: Vec<ConnectionInfo>,
    certificates: Option<TlsCertificates>,
    timeout: Duration,
}

impl Target {
    pub fn new(args: TargetArgs) -> Result<Self> {
        // The URL is never echoed: it may hold a password.
        let info = args.url.into_connection_info().map_err(|error| {
            anyhow!("--url must look like redis://HOST:PORT, rediss://HOST:PORT or unix:///PATH ({error})")
        })?;
        let mut login = info.redis_settings().clone();
        if let (None, Ok(password)) = (login.password(), env::var("REDISCLI_AUTH"))
            && !password.is_empty()
        {
            login = login.set_password(password);
        }
        let info = info
            .set_redis_settings(login)
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));

        let root_cert = args.cacert.as_deref().map(read).transpose()?;
        let client_tls = match (&args.cert, &args.key) {
            (Some(cert), Some(key)) => {
                Some(ClientTlsConfig { client_cert: read(cert)?, client_key: read(key)? })
            }
            _ => None,
        };
        let is_tls = matches!(info.addr(), ConnectionAddr::TcpTls { .. });
        ensure!(
            is_tls || (root_cert.is_none() && client_tls.is_none()),
            "--cacert, --cert and --key need a rediss:// URL"
        );
        let certificates = is_tls.then_some(TlsCertificates { client_tls, root_cert });
        let sentinel = |url: String| {
            url.into_connection_info()
                .map_err(|error| anyhow!("--sentinel must look like redis://HOST:PORT ({error})"))
        };
        let sentinels = args.sentinel.into_iter().map(sentinel).collect::<Result<_>>()?;
        Ok(Self { info, sentinels, certificates, timeout: args.timeout })
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    pub fn is_tls(&self) -> bool {
        matches!(self.info.addr(), ConnectionAddr::TcpTls { .. })
    }

    pub fn has_sentinels(&self) -> bool {
        !self.sentinels.is_empty()
    }

    /// One fixed server: itself or, with Sentinel, the present primary.
    pub fn resolve(&self) -> Result<Self> {
        if !self.has_sentinels() {
            return Ok(self.clone());
        }
        let primary: Option<(String, u16)> = self.ask_sentinel("GET-MASTER-ADDR-BY-NAME")?;
        let (host, port) = primary.with_context(|| {
            format!("Sentinel has no service named {}, the host in --url", self.service())
        })?;
        Ok(self.peer(Some(host), port))
    }

    fn service(&self) -> &str {
        match self.info.addr() {
            ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. } => host,
            _ => "",
        }
    }

    /// `SENTINEL subcommand service`, from the first that answers.
    pub fn ask_sentinel<T: FromRedisValue>(&self, subcommand: &str) -> Result<T> {
        let mut failure = anyhow!("there is no --sentinel");
        for info in &self.sentinels {
            let mut sentinel = Self { info: info.clone(), ..self.clone() };
            sentinel.certificates = self.certificates.clone().filter(|_| sentinel.is_tls());
            let answer = sentinel.hello().and_then(|(mut connection, _)| {
                cmd("SENTINEL").arg((subcommand, self.service())).query(&mut connection)
            });
            match answer {
                Ok(answer) => return Ok(answer),
                Err(error) => {
                    failure =
                        anyhow!("cannot ask Sentinel at {}: {}", sentinel.address(), plain(error))
                }
            }
        }
        Err(failure)
    }

    pub fn address(&self) -> String {
        self.info.addr().to_string()
    }

    /// Another node of the cluster. With no host, it is on this node's.
    pub fn peer(&self, host: Option<String>, port: u16) -> Self {
        let mut address = self.info.addr().clone();
        match &mut address {
            ConnectionAddr::Tcp(our_host, our_port)
            | ConnectionAddr::TcpTls { host: our_host, port: our_port, .. } => {
                *our_port = port;
                if let Some(host) = host {
                    *our_host = host;
                }
            }
            _ => address = ConnectionAddr::Tcp(host.unwrap_or_else(|| "localhost".into()), port),
        }
        Self { info: self.info.clone().set_addr(address), sentinels: Vec::new(), ..self.clone() }
    }

    /// This server, whatever it is and has loaded, with its reply to HELLO.
    pub fn reach(&self) -> Result<(Connection, HashMap<String, Value>)> {
        let failure =
            |error| anyhow!("cannot connect to {}: {}", self.address(), self.diagnose(error));
        self.hello().map_err(failure)
    }

    /// HELLO tells the mode and the modules, and no ACL can forbid it.
    fn hello(&self) -> Result<(Connection, HashMap<String, Value>), RedisError> {
        let client = match &self.certificates {
            Some(certificates) => Client::build_with_tls(self.info.clone(), certificates.clone())?,
            None => Client::open(self.info.clone())?,
        };
        let mut connection = client.get_connection_with_timeout(self.timeout)?;
        connection.set_read_timeout(Some(self.timeout))?;
        connection.set_write_timeout(Some(self.timeout))?;
        let hello = cmd("HELLO").query(&mut connection)?;
        Ok((connection, hello))
    }

    fn diagnose(&self, error: RedisError) -> String {
        if error.code() == Some("NOAUTH") {
            return "it needs a password: put it in --url or REDISCLI_AUTH".into();
        }
        if error.kind() == ErrorKind::AuthenticationFailed {
            return "it refused the user name or password".into();
        }
        let is_cut_off = error.is_io_error() && !error.is_connection_refusal();
        let hint = match self.info.addr() {
            ConnectionAddr::TcpTls { .. } if is_cut_off => {
                "; check --cacert, --cert and --key, and that this port speaks TLS"
            }
            ConnectionAddr::Tcp(..) if is_cut_off && error.is_connection_dropped() => {
                "; if this port speaks TLS, use rediss://"
            }
            _ => "",
        };
        format!("{}{hint}", plain(error))
    }
}

/// The error in the server's own words, where it has any.
pub fn plain(error: RedisError) -> anyhow::Error {
    match (error.code(), error.detail()) {
        (Some(code), Some(detail)) => anyhow!("{code} {detail}"),
        _ if error.is_timeout() => anyhow!("no answer within --timeout"),
        _ => anyhow!("{error}"),
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
