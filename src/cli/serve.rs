//! `oneseat serve` and `oneseat check`: the server with osu!'s hubs.

use std::net::SocketAddr;
use std::path::PathBuf;

use super::Failure;
use super::connect::DEFAULT_URL;
use super::output::say;
use crate::config::value::{path, switch};
use crate::osu::web::{self, OsuWeb, Variables};
use crate::osu::{ModTable, Services, World};
use crate::{Config, Server};

#[derive(clap::Args)]
pub(super) struct Serve {
    /// TOML file of users, friends and beatmaps [default: every user and beatmap exists]
    #[arg(long, env = "ONESEAT_WORLD", value_name = "FILE", value_parser = path())]
    world: Option<PathBuf>,

    /// Run on osu-web's MySQL, Redis and storage, with the variables and key file of osu!'s own server
    #[arg(long, env = "ONESEAT_OSU_WEB", value_parser = switch)]
    osu_web: bool,

    /// osu-web's mods.json, to check the mods of rooms against [default: only acronyms are checked]
    #[arg(long, env = "ONESEAT_OSU_MODS", value_name = "FILE", value_parser = path())]
    osu_mods: Option<PathBuf>,

    #[command(flatten)]
    pub config: Config,
}

impl Serve {
    /// Sets `--stateful-reconnect` for an operator who has not.
    pub fn choose_resuming(&mut self) {
        // osu!'s own server has it. In a cluster it would fail the clients that ask for it,
        // unless sessions are sticky.
        self.config.transport.stateful_reconnect =
            self.osu_web && self.config.cluster.redis_url.is_none();
    }

    pub async fn run(self) -> Result<(), Failure> {
        let dev = self.config.dev;
        let scheme = self
            .config
            .transport
            .tls_cert
            .as_ref()
            .map_or("http", |_| "https");
        let server = self.server()?.bind().await?;
        let (address, admin_address) = (server.address(), server.admin_address());
        let running = server.run();
        say(format_args!("listening on {scheme}://{address}"));
        say(format_args!("admin on http://{admin_address}"));
        if dev {
            suggest_next_steps(scheme, address);
        }
        Ok(running.await?)
    }

    pub async fn check(self) -> Result<(), Failure> {
        let osu_web = self.check_osu_web().await;
        self.server()?.check().await?;
        osu_web?;
        say("The settings are valid.");
        Ok(())
    }

    /// Prints a line for each of osu-web's services.
    async fn check_osu_web(&self) -> Result<(), Failure> {
        if !self.osu_web {
            return Ok(());
        }
        let findings = read_osu_web(&mut self.config.clone())?.check().await;
        for finding in &findings {
            match finding {
                Ok(works) => say(format_args!("ok: {works}")),
                Err(problem) => say(format_args!("FAILED: {problem}")),
            }
        }
        if findings.iter().any(Result::is_err) {
            return Err("osu-web cannot be used until what failed is mended".into());
        }
        Ok(())
    }

    fn server(mut self) -> Result<Server, Failure> {
        let mods = self.osu_mods.take().map(ModTable::load).transpose()?;
        let (server, mut services) = self.services()?;
        services.mods = mods.unwrap_or_default().into();
        Ok(services.add_hubs(server))
    }

    fn services(self) -> Result<(Server, Services), Failure> {
        if self.osu_web {
            if self.world.is_some() || self.config.dev {
                return Err("--osu-web takes users and tokens from osu-web, so it cannot go with --world or --dev".into());
            }
            let mut config = self.config;
            return Ok(read_osu_web(&mut config)?.services(Server::new(config)));
        }
        let world = self.world.map(World::load).transpose()?.unwrap_or_default();
        Ok((Server::new(self.config), Services::new(world)))
    }
}

/// Reads the variables of osu!'s own server, and fills in what `config` leaves open.
fn read_osu_web(config: &mut Config) -> Result<OsuWeb, String> {
    let variables = Variables::from_env();
    web::apply_defaults(config, &variables);
    let osu_web = OsuWeb::new(&variables, &config.data_dir);
    // A variable that cannot be read may be the cause of any other error.
    variables.check().and(osu_web)
}

fn suggest_next_steps(scheme: &str, address: SocketAddr) {
    // The program is named as it was typed, since it may not be on the PATH.
    let program = std::env::args_os().next().unwrap_or("oneseat".into());
    let url = match format!("{scheme}://{address}") {
        url if url == DEFAULT_URL => String::new(),
        url => format!(" --url {url}"),
    };
    say("");
    say("This is a development server: anyone on this machine can log in as any user.");
    say("Run this in two more terminals, and watch the second login displace the first:");
    say(format_args!(
        "    {} connect --user 13{url}",
        program.display()
    ));
    say("Ctrl-C drains the server. A second Ctrl-C stops it at once.");
    say("");
}
