//! A storm of logins on `--osu-web`, with a real MySQL beside the generator.

use std::{fs, net::TcpListener, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use crate::{
    process::{Cost, Process},
    rig::{Rig, TARGET, in_time},
    tokens::{Account, token_id},
    work::crowd::{Crowd, STORM},
};

const USERS: usize = 5_000;
const FRIENDS: usize = 20;
const DEVICE: &str = "first";
const SCHEMA: &str = include_str!("../../tests/e2e/helpers/osu-web.sql");

pub async fn run(rig: &Rig) -> Result<()> {
    let users = rig.options.scaled(USERS);
    let accounts = rig.issuer.accounts(DEVICE, 1..1 + users as u64)?;
    let mysql = Mysql::start(rig).await?;
    mysql.run(&format!(
        "CREATE DATABASE osu; USE osu; {SCHEMA} {}",
        rows(&accounts)
    ))?;
    let (_redis, redis_url) = rig.redis().await?;
    rig.pin()?;

    let variables = [
        ("DB_HOST", "127.0.0.1"),
        ("DB_PORT", &mysql.port),
        ("DB_USER", "root"),
        ("REDIS_HOST", redis_url.trim_start_matches("redis://")),
    ];
    let server = rig.on_osu_web(&variables).await?;
    let (queries_before, mysql_before) = (mysql.queries()?, mysql.process.cpu()?);
    let storm = in_time(Crowd::log_in(server.endpoint, &accounts, STORM));
    let (cost, _crowd) = Cost::of(&[&server.process], storm).await?;
    in_time(async {
        while mysql.number("SELECT COUNT(*) FROM osu.osu_logins")? < users as f64 {
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    })
    .await?;

    let mysql_micros = (mysql.process.cpu()? - mysql_before).as_micros() / users as u128;
    let queries = (mysql.queries()? - queries_before) / users as f64;
    println!("{users} logins on three hubs, with {FRIENDS} friends each");
    println!("  {:.1?} for all", cost.elapsed);
    println!("  {:.0} µs of oneseat's CPU each", cost.micros_each(users));
    println!("  {mysql_micros} µs of MySQL's CPU each");
    println!("  {queries:.1} queries each");
    ensure!(queries <= 8.0, "a login may make 8 queries");
    Ok(())
}

/// An account, a token and friends for each user.
fn rows(accounts: &[Account]) -> String {
    let values = |row: &dyn Fn(u64) -> String| {
        let rows: Vec<_> = accounts.iter().map(|it| row(it.user)).collect();
        rows.join(",")
    };
    let users = values(&|user| format!("({user}, 'user{user}')"));
    let tokens = values(&|user| format!("('{}', {user}, 0, '2090-01-01')", token_id(DEVICE, user)));
    let friends = values(&|user| {
        let friend = |step| format!("({user}, {}, 1)", (user + step) % accounts.len() as u64 + 1);
        Vec::from_iter((0..FRIENDS as u64).map(friend)).join(",")
    });
    format!(
        "INSERT INTO phpbb_users (user_id, username) VALUES {users};
         INSERT INTO oauth_access_tokens (id, user_id, revoked, expires_at) VALUES {tokens};
         INSERT INTO phpbb_zebra (user_id, zebra_id, friend) VALUES {friends};"
    )
}

/// A new, empty MySQL with its default durability.
struct Mysql {
    process: Process,
    port: String,
}

impl Mysql {
    fn program(name: &str) -> Result<Command> {
        let folder = std::env::var("MYSQL_BIN").context("bench/run sets MYSQL_BIN")?;
        let program = format!("{folder}/{name}");
        ensure!(fs::exists(&program)?, "MYSQL_BIN has no {name}: {folder}");
        let mut command = Command::new(program);
        command.arg("--no-defaults");
        Ok(command)
    }

    async fn start(rig: &Rig) -> Result<Self> {
        // Without the client, the wait below would only time out.
        Self::program("mysql")?;
        let data = format!("{TARGET}/mysql-data");
        // It is absent on the first run, and mysqld refuses a folder that is not empty.
        let _ = fs::remove_dir_all(&data);
        let mysqld = || -> Result<Command> {
            let mut command = Self::program("mysqld")?;
            command.args(["--user=root", "--log-error", &format!("--datadir={data}")]);
            Ok(command)
        };
        let initialized = mysqld()?.arg("--initialize-insecure").status()?;
        ensure!(
            initialized.success(),
            "mysqld failed: see its log in {data}"
        );

        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut command = mysqld()?;
        command.args([
            "--bind-address=127.0.0.1",
            "--mysqlx=off",
            "--socket=socket",
        ]);
        let mysql = Self {
            process: rig.beside_generator(command.arg(format!("--port={port}")))?,
            port: port.to_string(),
        };
        in_time(async {
            while mysql.run("SELECT 1").is_err() {
                sleep(Duration::from_millis(200)).await;
            }
            Ok(mysql)
        })
        .await
    }

    fn run(&self, sql: &str) -> Result<String> {
        let file = format!("{TARGET}/statements.sql");
        fs::write(&file, sql)?;
        let output = Self::program("mysql")?
            .args(["--host=127.0.0.1", "--user=root", "--skip-column-names"])
            .args(["--port", &self.port])
            .stdin(fs::File::open(file)?)
            .output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "mysql: {complaint}");
        Ok(String::from_utf8(output.stdout)?)
    }

    fn number(&self, sql: &str) -> Result<f64> {
        let answer = self.run(sql)?;
        Ok(answer.split_whitespace().last().unwrap_or("").parse()?)
    }

    /// Only oneseat runs prepared statements, and all its queries are such.
    fn queries(&self) -> Result<f64> {
        self.number("SHOW GLOBAL STATUS LIKE 'Com_stmt_execute'")
    }
}
