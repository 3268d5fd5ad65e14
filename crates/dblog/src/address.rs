//! A database's URL. It may hold a password, so no error repeats it.

use crate::Database;
use crate::mysql::MySql;
use crate::postgres::Postgres;
use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use pgwire_replication::{SslMode, TlsConfig};
use std::time::Duration;
use std::{env, fmt};
use url::{Host, Url};

const SHAPE: &str = "postgres://USER@HOST/DATABASE or mysql://USER@HOST/DATABASE";
const ESCAPING: &str = "a password's / ? # and @ need percent-encoding";

/// What psql takes from the environment, where the URL does not say.
const VARIABLES: [(&str, &str); 12] = [
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGGSSENCMODE", "gssencmode"),
    ("PGREQUIRESSL", "requiressl"),
    ("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version"),
    ("PGREQUIREAUTH", "require_auth"),
    ("PGSSLCRL", "sslcrl"),
    ("PGSSLCRLDIR", "sslcrldir"),
    ("PGSERVICE", "service"),
];
/// These tune psql's own connection, and protect nothing.
const IGNORED: [&str; 12] = [
    "client_encoding",
    "fallback_application_name",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "load_balance_hosts",
    "max_protocol_version",
    "sslcompression",
    "sslnegotiation",
    "sslsni",
    "tcp_user_timeout",
];
/// With any other value, each asks for something that this program cannot do.
const LIMITED: [(&str, &[&str]); 9] = [
    ("channel_binding", &["disable", "prefer"]),
    ("gssencmode", &["disable", "prefer"]),
    ("requiressl", &["0"]),
    ("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("target_session_attrs", &["any", "read-write", "primary", "prefer-standby"]),
    ("require_auth", &[]),
    ("sslcrl", &[]),
    ("sslcrldir", &[]),
    ("service", &[]),
];

/// One server, and how to log in to it.
#[derive(Clone)]
pub(crate) struct Login {
    /// A name, an IP address, or the path of a socket (for PostgreSQL, of its directory).
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    pub database: String,
    pub tls: TlsConfig,
    pub application: String,
    /// PostgreSQL's settings for the session.
    pub options: String,
}

#[derive(Clone)]
pub struct Address {
    is_postgres: bool,
    /// Of these, the first that is a primary.
    hosts: Vec<String>,
    /// One for each host, or one for all.
    ports: Vec<u16>,
    login: Login,
    connect_timeout: Option<Duration>,
    binds_channel: bool,
    tries_plain_first: bool,
}

fn decoded(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8()?.into_owned())
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let shape = || format!("the database must look like {SHAPE}");
        let (scheme, rest) = text.split_once("://").with_context(shape)?;
        let (is_postgres, port, variable) = match &*scheme.to_lowercase() {
            "postgres" | "postgresql" => (true, 5432, "PGPASSWORD"),
            "mysql" | "mariadb" => (false, 3306, "MYSQL_PWD"),
            _ => bail!(shape()),
        };
        // No URL library takes a list of hosts.
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        // Otherwise part of a password would be taken for the host or the database, and shown.
        ensure!(!rest.contains(['#', '@']), ESCAPING);
        let (user, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = match user.split_once(':') {
            Some((user, password)) if !password.is_empty() => (user, decoded(password)?),
            _ => (user.trim_end_matches(':'), env::var(variable).unwrap_or_default()),
        };
        let hosts = hosts.split(',').map(|host| host_and_port(host, port));
        let (hosts, ports) = hosts.collect::<Result<_>>()?;
        let login = Login {
            host: String::new(),
            port,
            user: decoded(user)?,
            password,
            database: decoded(path.trim_start_matches('/'))?,
            tls: TlsConfig { mode: SslMode::Prefer, ..TlsConfig::default() },
            application: "redis_guard".to_owned(),
            options: String::new(),
        };
        let mut address = Self {
            is_postgres,
            hosts,
            ports,
            login,
            connect_timeout: None,
            binds_channel: false,
            tries_plain_first: false,
        };
        for (variable, name) in VARIABLES.iter().filter(|_| is_postgres) {
            if let Some(value) = env::var_os(variable).filter(|value| !value.is_empty()) {
                let value = value.into_string().map_err(|_| anyhow!("{variable} is not UTF-8"))?;
                address.set(name, value).context(*variable)?;
            }
        }
        // As in psql, a plus is no space.
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').context("a parameter is NAME=VALUE")?;
            address.set(&decoded(name)?, decoded(value)?)?;
        }
        address.settle()?;
        Ok(address)
    }

    fn set(&mut self, name: &str, value: String) -> Result<()> {
        let Self { login, .. } = self;
        match name {
            "host" => self.hosts = value.split(',').map(String::from).collect(),
            "port" => {
                let ports = value.split(',').map(str::parse).collect::<Result<_, _>>();
                self.ports = ports.context("port is a number, or one for each host")?;
            }
            "user" => login.user = value,
            "password" => login.password = value,
            "dbname" => login.database = value,
            "connect_timeout" => {
                let seconds = value.parse().context("connect_timeout is in whole seconds")?;
                self.connect_timeout = (seconds > 0).then(|| Duration::from_secs(seconds));
            }
            "sslrootcert" if value == "system" => login.tls.mode = SslMode::VerifyFull,
            "sslrootcert" => login.tls.ca_pem_path = Some(value.into()),
            "sslcert" => login.tls.client_cert_pem_path = Some(value.into()),
            "sslkey" => login.tls.client_key_pem_path = Some(value.into()),
            "sslmode" => {
                self.tries_plain_first = value == "allow";
                login.tls.mode = match value.as_str() {
                    "disable" => SslMode::Disable,
                    "allow" | "prefer" => SslMode::Prefer,
                    "require" => SslMode::Require,
                    "verify-ca" => SslMode::VerifyCa,
                    "verify-full" => SslMode::VerifyFull,
                    _ => bail!(
                        "sslmode is disable, allow, prefer, require, verify-ca or verify-full"
                    ),
                }
            }
            "application_name" if self.is_postgres => login.application = value,
            "options" if self.is_postgres => login.options = value,
            "channel_binding" if value == "require" => self.binds_channel = true,
            _ if IGNORED.contains(&name) => {}
            _ => match LIMITED.iter().find(|(limited, _)| *limited == name) {
                Some((_, harmless)) if harmless.contains(&&*value) => {}
                Some(_) => bail!("redis-guard cannot honour this {name}: leave it out"),
                None => bail!("the database's URL has the unknown parameter {name:?}"),
            },
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        let Login { user, database, tls, .. } = &mut self.login;
        ensure!(!user.is_empty(), "the database's URL names no user; it looks like {SHAPE}");
        ensure!(!database.is_empty(), "the URL names no database; it looks like {SHAPE}");
        ensure!(
            self.is_postgres || self.hosts.len() == 1,
            "a follower reads one server, and its URL names {}: give each server's tables a \
             follower, a prefix and a filter of their own",
            self.hosts.len()
        );
        ensure!([1, self.hosts.len()].contains(&self.ports.len()), "give one port for each host");
        ensure!(
            tls.client_cert_pem_path.is_some() == tls.client_key_pem_path.is_some(),
            "sslcert and sslkey go together"
        );
        // The drivers cannot bind. A verified name shuts out the same man in the middle.
        if self.binds_channel {
            tls.mode = SslMode::VerifyFull;
        }
        // Whoever names an authority expects it to be used.
        if tls.ca_pem_path.is_some() && matches!(tls.mode, SslMode::Prefer | SslMode::Require) {
            tls.mode = SslMode::VerifyCa;
        }
        Ok(())
    }

    /// In the order in which to try them.
    fn logins(&self) -> Vec<Login> {
        let mut logins = Vec::new();
        for (host, port) in self.hosts.iter().zip(self.ports.iter().cycle()) {
            let plain = Login {
                host: host.clone(),
                port: *port,
                tls: TlsConfig::disabled(),
                ..self.login.clone()
            };
            // Without a name, the replication driver will not verify an IP address.
            let tls = TlsConfig { sni_hostname: Some(host.clone()), ..self.login.tls.clone() };
            let secure = (!plain.is_socket()).then(|| Login { tls, ..plain.clone() });
            let is_allowed = self.tries_plain_first && self.login.tls.mode == SslMode::Prefer;
            logins.extend((is_allowed || plain.is_socket()).then_some(plain));
            logins.extend(secure);
        }
        logins
    }

    /// `timeout` bounds connecting, and each query but a scan or a set-up.
    pub fn connect(&self, timeout: Duration) -> Result<Box<dyn Database>> {
        let connect = |login: &Login| -> Result<Box<dyn Database>> {
            let patience = self.connect_timeout.unwrap_or(timeout);
            if !self.is_postgres {
                return Ok(Box::new(MySql::connect(login, patience, timeout)?));
            }
            let mut database = Postgres::connect(login, patience, timeout)?;
            ensure!(self.hosts.len() == 1 || !database.is_standby()?, "it is a standby");
            Ok(Box::new(database))
        };
        let mut outcome = Err(anyhow!("it has no host"));
        for login in self.logins() {
            outcome = outcome.or_else(|_| connect(&login));
        }
        let why =
            if self.binds_channel { " (channel_binding=require verifies its name)" } else { "" };
        outcome.with_context(|| format!("cannot connect to the database at {self}{why}"))
    }
}

fn host_and_port(text: &str, default_port: u16) -> Result<(String, u16)> {
    if text.is_empty() {
        return Ok(("localhost".to_owned(), default_port));
    }
    let url = Url::parse(&format!("db://{text}"))
        .map_err(|error| anyhow!("the database must look like {SHAPE}; {ESCAPING} ({error})"))?;
    let host = match url.host() {
        Some(Host::Ipv6(address)) => address.to_string(),
        _ => decoded(url.host_str().unwrap_or("localhost"))?,
    };
    Ok((host, url.port().unwrap_or(default_port)))
}

impl Login {
    pub fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let hosts = self.hosts.iter().zip(self.ports.iter().cycle());
        let hosts = Vec::from_iter(hosts.map(|(host, port)| format!("{host}:{port}")));
        write!(out, "{}/{}", hosts.join(","), self.login.database)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_decoded_and_defaults_follow_the_scheme() {
        let address = Address::parse("postgresql://a%40b:p%2Fq@[::1]/my%20shop").unwrap();
        assert_eq!((&*address.login.user, &*address.login.password), ("a@b", "p/q"));
        assert_eq!(address.to_string(), "::1:5432/my shop");

        let address = Address::parse("mariadb://u@db/shop?sslrootcert=ca.pem").unwrap();
        assert_eq!((address.ports[0], address.login.tls.mode), (3306, SslMode::VerifyCa));

        let address = Address::parse("postgres:///shop?host=/run/postgresql&user=u").unwrap();
        assert!(matches!(&address.logins()[..], [it] if it.tls.mode == SslMode::Disable));
    }

    #[test]
    fn it_takes_what_psql_takes_and_never_protects_less() {
        let parse = |query| Address::parse(&format!("postgres://u@a,[::1]:7/shop?{query}"));
        let tried = |query| {
            let logins = parse(query).unwrap().logins().into_iter();
            Vec::from_iter(logins.map(|it| format!("{}:{} {:?}", it.host, it.port, it.tls.mode)))
        };
        let harmless = "connect_timeout=3&target_session_attrs=read-write&keepalives=1";
        assert_eq!(tried(harmless), ["a:5432 Prefer", "::1:7 Prefer"]);
        assert_eq!(tried("host=b&port=9&sslmode=allow"), ["b:9 Disable", "b:9 Prefer"]);
        assert_eq!(tried("channel_binding=require&sslmode=allow")[0], "a:5432 VerifyFull");
        assert_eq!(parse("password=a+b").unwrap().login.password, "a+b");
        for refused in ["target_session_attrs=standby", "sslcrl=a", "port=1,2,3", "sslmode"] {
            assert!(parse(refused).is_err(), "{refused}");
        }
        let error = Address::parse("mysql://u@a,b/shop").err().unwrap().to_string();
        assert!(error.contains("one server"), "{error}");
    }

    #[test]
    fn no_error_shows_a_password() {
        for url in [
            "postgres://u:hunter2@db",
            "postgres://u:hunter2/x@db/shop",
            "postgres://u:12/hunter2@db/shop",
            "postgres://u:12?hunter2@db/shop",
            "postgres://u:hunter2#x@db/shop",
            "oracle://u:hunter2@db/shop",
            "mysql://u:hunter2@db/shop?ssl=1",
            "host=db password=hunter2",
        ] {
            let error = format!("{:#}", Address::parse(url).err().expect(url));
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
