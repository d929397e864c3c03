//! Reads where osu-web's services are, in the notations of osu!'s own server.
//!
//! No error quotes a value, which may hold a password.

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use mysql_async::{OptsBuilder, SslOpts};
use redis::{ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo};

use super::Variables;
use crate::Config;

/// Fills in what `config` leaves open with what osu!'s own server does.
pub(crate) fn apply_defaults(config: &mut Config, variables: &Variables) {
    let port = || variables.number("SERVER_PORT").unwrap_or(80);
    let everywhere = || (Ipv4Addr::UNSPECIFIED, port()).into();
    config.listen.get_or_insert_with(everywhere);

    // Tokens never travel as cookies, so another site's page gains nothing by connecting.
    if config.allow_origin.is_empty() {
        config.allow_origin.push("*".into());
    }

    let tokens = &mut config.tokens;
    let has_key = !tokens.jwt_public_key.is_empty()
        || tokens.jwt_secret_file.is_some()
        || tokens.jwt_secret.is_some()
        || tokens.jwt_jwks_url.is_some();
    if !has_key {
        tokens.jwt_public_key.push("oauth-public.key".into());
    }
    if tokens.jwt_audience.is_empty() {
        tokens.jwt_audience.push("5".into());
    }
    tokens.jwt_scope.get_or_insert_with(|| "*".into());
}

pub(super) struct MysqlSettings {
    pub options: OptsBuilder,
    /// Whether a MySQL that offers no TLS is refused, if the options have TLS.
    pub demands_tls: bool,
}

/// Where MySQL is. What `DB_CONNECTION_STRING` names wins over the separate variables.
pub(super) fn mysql(variables: &Variables) -> Result<MysqlSettings, String> {
    let mut options = OptsBuilder::default()
        .ip_or_hostname(variables.text("DB_HOST").unwrap_or("localhost"))
        .tcp_port(variables.number("DB_PORT").unwrap_or(3306))
        .user(variables.text("DB_USER").or(Some("osuweb")))
        .pass(variables.secret("DB_PASS"))
        .db_name(variables.text("DB_NAME").or(Some("osu")));

    let text = variables.text("DB_CONNECTION_STRING").unwrap_or_default();
    let malformed = "DB_CONNECTION_STRING must look like Server=db;Database=osu;Uid=osuweb;Pwd=…";
    let (mut mode, mut authority) = ("preferred".to_owned(), None);
    for (key, value) in connection_string(text).ok_or(malformed)? {
        match key.to_lowercase().replace([' ', '-'], "").as_str() {
            "server" | "host" | "datasource" | "address" => options = options.ip_or_hostname(value),
            "port" => options = options.tcp_port(value.parse().map_err(|_| malformed)?),
            "database" | "initialcatalog" => options = options.db_name(Some(value)),
            "uid" | "user" | "userid" | "username" => options = options.user(Some(value)),
            "pwd" | "password" => options = options.pass(Some(value)),
            "sslmode" => mode = value.to_lowercase(),
            "sslca" | "cacertificatefile" => authority = Some(PathBuf::from(value)),
            _ => {}
        }
    }
    Ok(MysqlSettings {
        options: options.ssl_opts(mysql_tls(&mode, authority)?),
        demands_tls: mode != "preferred",
    })
}

/// Reads `SslMode` and `SslCa`. With an authority, the certificate is verified in any mode.
fn mysql_tls(mode: &str, authority: Option<PathBuf>) -> Result<Option<SslOpts>, String> {
    let verifies = match mode {
        "none" | "disabled" => return Ok(None),
        "preferred" | "required" => authority.is_some(),
        "verifyca" | "verifyfull" => true,
        _ => {
            return Err(
                "SslMode in DB_CONNECTION_STRING must be None, Preferred, Required, \
                        VerifyCA or VerifyFull"
                    .into(),
            );
        }
    };
    if !verifies {
        return Ok(Some(
            SslOpts::default().with_danger_accept_invalid_certs(true),
        ));
    }
    let roots = match authority {
        Some(file) => vec![
            fs::read(&file)
                .map_err(|error| format!("cannot read SslCa, {}: {error}", file.display()))?,
        ],
        None => {
            let system = rustls_native_certs::load_native_certs().certs;
            system.iter().map(|it| it.to_vec()).collect()
        }
    };
    let tls = SslOpts::default().with_disable_built_in_roots(true);
    Ok(Some(tls.with_root_certs(
        roots.into_iter().map(Into::into).collect(),
    )))
}

/// Splits .NET's `key=value;key="quoted;value"`. Within quotes, a doubled quote stands for one.
fn connection_string(mut rest: &str) -> Option<Vec<(&str, String)>> {
    let mut pairs = Vec::new();
    loop {
        rest = rest.trim_start_matches([';', ' ']);
        if rest.is_empty() {
            return Some(pairs);
        }
        let (key, after) = rest.split_once('=').filter(|(key, _)| !key.contains(';'))?;
        rest = after.trim_start();
        let mut parts = Vec::new();
        let quote = if rest.starts_with('\'') { "'" } else { "\"" };
        while let Some(quoted) = rest.strip_prefix(quote) {
            let (part, after) = quoted.split_once(quote)?;
            parts.push(part);
            rest = after;
        }
        let (plain, after) = rest.split_once(';').unwrap_or((rest, ""));
        pairs.push((key, parts.join(quote) + plain.trim()));
        rest = after;
    }
}

/// Reads `REDIS_HOST`, such as `redis:6380,password=secret,ssl=true`. Of several hosts, the first
/// is used.
pub(super) fn redis(variables: &Variables) -> Result<redis::Client, String> {
    let malformed = "REDIS_HOST must look like HOST[:PORT][,password=…][,ssl=true], and is no URL";
    let text = variables.text("REDIS_HOST").unwrap_or("localhost");
    let (mut endpoint, mut tls, mut login) = (None, false, RedisConnectionInfo::default());
    for part in text.split(',').map(str::trim) {
        let Some((key, value)) = part.split_once('=') else {
            endpoint.get_or_insert(part);
            continue;
        };
        let value = value.trim();
        match key.trim().to_lowercase().as_str() {
            "user" if !value.is_empty() => login = login.set_username(value),
            "password" if !value.is_empty() => login = login.set_password(value),
            "defaultdatabase" => login = login.set_db(value.parse().map_err(|_| malformed)?),
            "ssl" => tls = value.eq_ignore_ascii_case("true"),
            "servicename" => return Err("REDIS_HOST must name Redis itself, not Sentinel".into()),
            _ => {}
        }
    }

    let endpoint = endpoint.filter(|it| !it.is_empty() && !it.contains(['/', '@']));
    let endpoint = endpoint.ok_or(malformed)?;
    let (host, port) = match endpoint.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (host, port.parse().map_err(|_| malformed)?)
        }
        _ => (endpoint, if tls { 6380 } else { 6379 }),
    };
    let host = host.trim_matches(['[', ']']).to_owned();
    let address = if tls {
        ConnectionAddr::TcpTls {
            host,
            port,
            insecure: false,
            tls_params: None,
        }
    } else {
        ConnectionAddr::Tcp(host, port)
    };
    let info = address.into_connection_info();
    info.and_then(|info| redis::Client::open(info.set_redis_settings(login)))
        .map_err(|_| malformed.into())
}

#[cfg(test)]
mod tests {
    use mysql_async::Opts;

    use super::*;

    fn database(pairs: &[(&str, &str)]) -> Result<String, String> {
        let it = Opts::from(mysql(&pairs.iter().copied().collect())?.options);
        let [user, password, name] =
            [it.user(), it.pass(), it.db_name()].map(Option::unwrap_or_default);
        let (host, port) = (it.ip_or_hostname(), it.tcp_port());
        Ok(format!("{user}:{password}@{host}:{port}/{name}"))
    }

    #[test]
    fn the_connection_string_wins_over_variables_and_those_over_defaults() {
        assert_eq!(database(&[]).unwrap(), "osuweb:@localhost:3306/osu");
        let mut set = vec![
            ("DB_HOST", "db\r"),
            ("DB_PORT", "many"),
            ("DB_USER", ""),
            ("DB_PASS", "a b "),
            ("DB_NAME", "game"),
        ];
        assert_eq!(database(&set).unwrap(), "osuweb:a b @db:3306/game");
        set.push((
            "DB_CONNECTION_STRING",
            r#"server = proxy; Port=6033;User ID=me;Pwd="a;""b=";Pooling=true;"#,
        ));
        assert_eq!(database(&set).unwrap(), r#"me:a;"b=@proxy:6033/game"#);
    }

    #[test]
    fn a_connection_string_that_cannot_be_honoured_is_refused_without_being_quoted() {
        for text in ["hunter2", "Pwd='hunter2", "Pwd=hunter2;SslMode=hunter2"] {
            let error = database(&[("DB_CONNECTION_STRING", text)]).unwrap_err();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn redis_host_is_a_host_with_options() {
        let read = |text| {
            let client = redis(&Variables::from_iter([("REDIS_HOST", text)])).ok()?;
            let info = client.get_connection_info();
            let password = info.redis_settings().password().unwrap_or_default();
            let tls = matches!(info.addr(), ConnectionAddr::TcpTls { .. });
            Some(format!("{} {password} {tls}", info.addr()))
        };
        assert_eq!(read("").unwrap(), "localhost:6379  false");
        assert_eq!(read("[::1]:7").unwrap(), "::1:7  false");
        let full = "a, b:1,Password=x=y,ssl=True,abortConnect=false";
        assert_eq!(read(full).unwrap(), "a:6380 x=y true");
        assert_eq!(read("redis://a"), None);
        assert_eq!(read("a:port"), None);
    }

    #[test]
    fn flags_win_over_the_defaults_of_osus_server() {
        let variables = Variables::from_iter([("SERVER_PORT", "8000")]);
        let mut open = Config::default();
        apply_defaults(&mut open, &variables);
        assert_eq!(open.listen, "0.0.0.0:8000".parse().ok());
        assert_eq!(open.tokens.jwt_audience, ["5"]);

        let mut given = Config {
            listen: "127.0.0.1:1".parse().ok(),
            ..Config::default()
        };
        given.tokens.jwt_jwks_url = Some("https://issuer.example".into());
        given.tokens.jwt_audience.push("12".into());
        apply_defaults(&mut given, &variables);
        assert_eq!(given.listen, "127.0.0.1:1".parse().ok());
        assert!(given.tokens.jwt_public_key.is_empty());
        assert_eq!(given.tokens.jwt_audience, ["12"]);
    }
}
