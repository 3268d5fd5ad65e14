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

/// What psql takes from the environment, where the URL does not say.
const TLS_VARIABLES: [(&str, &str); 4] = [
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
];
/// Each may ask for a protection that this program lacks, unless it has one of these values.
const UNHEEDED_VARIABLES: [(&str, &[&str]); 8] = [
    ("PGCHANNELBINDING", &["disable", "prefer"]),
    ("PGGSSENCMODE", &["disable", "prefer"]),
    ("PGREQUIRESSL", &["0"]),
    ("PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("PGREQUIREAUTH", &[]),
    ("PGSSLCRL", &[]),
    ("PGSSLCRLDIR", &[]),
    ("PGSERVICE", &[]),
];

#[derive(Clone)]
pub struct Address {
    is_postgres: bool,
    /// A name, an IP address, or the path of a socket (for PostgreSQL, of its directory).
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) user: String,
    pub(crate) password: String,
    pub(crate) database: String,
    pub(crate) tls: TlsConfig,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        const SHAPE: &str = "postgres://USER@HOST/DATABASE or mysql://USER@HOST/DATABASE";
        const ESCAPING: &str = "a password's / ? # and @ need percent-encoding";
        let url = Url::parse(text).map_err(|error| {
            anyhow!("the database must look like {SHAPE}; {ESCAPING} ({error})")
        })?;
        let (is_postgres, port, variable) = match url.scheme() {
            "postgres" | "postgresql" => (true, 5432, "PGPASSWORD"),
            "mysql" | "mariadb" => (false, 3306, "MYSQL_PWD"),
            _ => bail!("the database must look like {SHAPE}"),
        };
        // Otherwise part of a password would be taken for the host or the database, and shown.
        let is_split = url.fragment().is_some() || url.path().contains('@');
        ensure!(!is_split && !url.query().is_some_and(|query| query.contains('@')), "{ESCAPING}");
        let decoded = |text| anyhow::Ok(percent_decode_str(text).decode_utf8()?.into_owned());
        let mut address = Self {
            is_postgres,
            host: match url.host() {
                Some(Host::Ipv6(address)) => address.to_string(),
                _ => decoded(url.host_str().unwrap_or("localhost"))?,
            },
            port: url.port().unwrap_or(port),
            user: decoded(url.username())?,
            password: match url.password() {
                Some(password) => decoded(password)?,
                None => env::var(variable).unwrap_or_default(),
            },
            database: decoded(url.path().trim_start_matches('/'))?,
            tls: TlsConfig { mode: SslMode::Prefer, ..TlsConfig::default() },
        };
        if is_postgres {
            address.read_environment()?;
        }
        url.query_pairs().try_for_each(|(name, value)| address.set(&name, value.into_owned()))?;
        ensure!(
            !address.user.is_empty(),
            "the database's URL names no user; it looks like {SHAPE}"
        );
        ensure!(!address.database.is_empty(), "the URL names no database; it looks like {SHAPE}");
        address.settle_tls()?;
        Ok(address)
    }

    fn read_environment(&mut self) -> Result<()> {
        let read = |variable| env::var_os(variable).filter(|value| !value.is_empty());
        for (variable, harmless) in UNHEEDED_VARIABLES {
            let is_heeded =
                read(variable).is_none_or(|value| harmless.iter().any(|it| value == *it));
            ensure!(is_heeded, "{variable} is set, and redis-guard cannot honour it: unset it");
        }
        for (variable, name) in TLS_VARIABLES {
            if let Some(value) = read(variable) {
                let value = value.into_string().map_err(|_| anyhow!("{variable} is not UTF-8"))?;
                self.set(name, value).context(variable)?;
            }
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: String) -> Result<()> {
        match name {
            "host" => self.host = value,
            "user" => self.user = value,
            "password" => self.password = value,
            "sslrootcert" => self.tls.ca_pem_path = Some(value.into()),
            "sslcert" => self.tls.client_cert_pem_path = Some(value.into()),
            "sslkey" => self.tls.client_key_pem_path = Some(value.into()),
            "sslmode" => {
                self.tls.mode = match value.as_str() {
                    "disable" => SslMode::Disable,
                    "prefer" => SslMode::Prefer,
                    "require" => SslMode::Require,
                    "verify-ca" => SslMode::VerifyCa,
                    "verify-full" => SslMode::VerifyFull,
                    _ => bail!("sslmode is disable, prefer, require, verify-ca or verify-full"),
                }
            }
            _ => bail!(
                "the database's URL has the unknown parameter {name:?}; it takes host, user, \
                 password, sslmode, sslrootcert, sslcert and sslkey"
            ),
        }
        Ok(())
    }

    fn settle_tls(&mut self) -> Result<()> {
        let tls = &mut self.tls;
        ensure!(
            tls.client_cert_pem_path.is_some() == tls.client_key_pem_path.is_some(),
            "sslcert and sslkey go together"
        );
        // Whoever names an authority expects it to be used.
        if tls.ca_pem_path.is_some() && matches!(tls.mode, SslMode::Prefer | SslMode::Require) {
            tls.mode = SslMode::VerifyCa;
        }
        // Without this, the replication driver will not verify an IP address.
        tls.sni_hostname = Some(self.host.clone());
        if self.is_socket() {
            self.tls = TlsConfig::disabled();
        }
        Ok(())
    }

    pub(crate) fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }

    /// `timeout` bounds connecting, and each query but a scan or a set-up.
    pub fn connect(&self, timeout: Duration) -> Result<Box<dyn Database>> {
        let database: Result<Box<dyn Database>> = match self.is_postgres {
            true => Postgres::connect(self, timeout).map(|it| Box::new(it) as _),
            false => MySql::connect(self, timeout).map(|it| Box::new(it) as _),
        };
        database.with_context(|| format!("cannot connect to the database at {self}"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}/{}", self.host, self.port, self.database)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_decoded_and_defaults_follow_the_scheme() {
        let address = Address::parse("postgresql://a%40b:p%2Fq@[::1]/my%20shop").unwrap();
        assert_eq!((&*address.user, &*address.password), ("a@b", "p/q"));
        assert_eq!(address.to_string(), "::1:5432/my shop");

        let address = Address::parse("mariadb://u@db/shop?sslrootcert=ca.pem").unwrap();
        assert_eq!((address.port, address.tls.mode), (3306, SslMode::VerifyCa));

        let address = Address::parse("postgres:///shop?host=/run/postgresql&user=u").unwrap();
        assert!(address.is_socket() && address.tls.mode == SslMode::Disable);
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
