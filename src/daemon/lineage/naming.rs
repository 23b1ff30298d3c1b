//! Datasets by OpenLineage's naming conventions, so that they meet those of other tools. No name holds a login.

use url::Url;

use crate::error::Result;
use crate::spec::Source;
use crate::sql::TableName;
use crate::wire::address::{Address, is_mysql};
use crate::wire::location::Location;
use crate::wire::postgres::Endpoint;

/// A database, or a folder.
#[derive(Clone)]
pub struct Site {
    pub namespace: String,
    /// What the name of each of its datasets starts with.
    prefix: String,
}

impl Site {
    pub fn warehouse(endpoint: &Endpoint, database: &str) -> Self {
        let hosts = endpoint.place();
        let (host, port) = hosts.split(',').next().and_then(|first| first.rsplit_once(':')).unwrap_or_default();
        Self { namespace: server("postgres", host, port), prefix: format!("{database}.") }
    }

    /// Of several hosts the first counts, so that a failover renames nothing.
    pub fn of(url: &Url) -> Result<Self> {
        if Location::is_meant(url.as_str()) {
            return Ok(match Location::of(url)? {
                Location::Bucket(bucket) => Self { namespace: format!("s3://{}", bucket.name), prefix: bucket.prefix },
                Location::Folder(path) => {
                    Self { namespace: "file".into(), prefix: path.join("").display().to_string() }
                }
            });
        }
        let Address { hosts, database, user, .. } = Address::of(url)?;
        let (host, port) = (&hosts[0].name, hosts[0].port.to_string());
        Ok(match is_mysql(url) {
            // A table's schema is its database.
            true => Self { namespace: server("mysql", host, &port), prefix: String::new() },
            false => {
                let prefix = database.or(user).map(|database| database + ".").unwrap_or_default();
                Self { namespace: server("postgres", host, &port), prefix }
            }
        })
    }

    pub fn table(&self, table: &TableName) -> String {
        let schema = table.schema.as_ref().map(|schema| format!("{schema}.")).unwrap_or_default();
        format!("{}{schema}{}", self.prefix, table.name)
    }

    /// Files go by their pattern, and a query by its job.
    pub fn nameless(&self, source: &Source, job: &str) -> String {
        match &source.files {
            Some(pattern) => format!("{}{pattern}", self.prefix),
            None => self.table(&TableName::new("siltline_query", job)),
        }
    }
}

fn server(scheme: &str, host: &str, port: &str) -> String {
    match host {
        _ if host.is_empty() || host.starts_with('/') => format!("{scheme}://localhost:{port}"),
        _ if host.contains(':') => format!("{scheme}://[{host}]:{port}"),
        _ => format!("{scheme}://{host}:{port}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::Connection;

    #[test]
    fn a_name_has_the_first_host_and_no_login() {
        let source = Source { files: Some("a_*.csv".into()), ..Source::default() };
        for (url, named) in [
            ("postgresql://u:pw@db1,db2:6432/shop?sslmode=require", "postgres://db1:5432 shop.s.t"),
            ("postgres://u:pw@[::1]:5433", "postgres://[::1]:5433 u.s.t"),
            ("postgres:///shop?host=/run/postgresql", "postgres://localhost:5432 shop.s.t"),
            ("mariadb://u:pw@db/shop", "mysql://db:3306 s.t"),
            ("s3://key:pw@drop/in/day?region=eu-west-1", "s3://drop in/day/a_*.csv"),
            ("s3://drop", "s3://drop a_*.csv"),
            ("file:///srv/drop", "file /srv/drop/a_*.csv"),
            ("file:///srv/drop/", "file /srv/drop/a_*.csv"),
        ] {
            let site = Site::of(&Connection::parse_url(url).unwrap()).unwrap();
            let name = if Location::is_meant(url) {
                site.nameless(&source, "j")
            } else {
                site.table(&TableName::new("s", "t"))
            };
            assert_eq!(format!("{} {name}", site.namespace), named);
        }
    }
}
