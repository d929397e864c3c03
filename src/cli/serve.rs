//! The commands that take the settings of the server with osu!'s hubs.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, Id};

use super::connect::DEFAULT_URL;
use super::logging::Logging;
use super::output::say;
use super::{Failure, config_file, health, misspelt, settings};
use crate::config::value::{path, switch};
use crate::osu::web::{self, OsuWeb, Variables};
use crate::osu::{ModTable, Services, World};
use crate::{Config, Server};

#[derive(clap::Subcommand)]
pub(super) enum Serving {
    /// Run the server
    Serve(Serve),
    /// Check the settings, keys and files that `serve` would use, without serving
    Check(Serve),
    /// Exit 0 if the server that runs with these settings is alive
    Health(Serve),
}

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
    config: Config,
}

impl Serving {
    pub fn with_server_flags(oneseat: Command) -> Command {
        let add = |it: Command, name| it.mut_subcommand(name, settings::with_server_flags);
        ["serve", "check", "health"].into_iter().fold(oneseat, add)
    }

    pub async fn run(
        self,
        oneseat: &Command,
        matches: &ArgMatches,
        from_file: &[Id],
    ) -> Result<(), Failure> {
        let (name, given) = matches.subcommand().ok_or("name a command")?;
        let command = oneseat.find_subcommand(name).ok_or("name a command")?;
        match self {
            Self::Serve(mut serve) => {
                if !is_given(given, from_file, "stateful_reconnect") {
                    // osu!'s own server has it. In a cluster it would fail the clients that ask
                    // for it, unless sessions are sticky.
                    serve.config.transport.stateful_reconnect =
                        serve.osu_web && serve.config.cluster.redis_url.is_none();
                }
                settings::prepare_process(command, given)?;
                serve.run().await
            }
            Self::Check(serve) => {
                show(command, given, from_file);
                misspelt::check_variables(command)?.iter().for_each(say);
                Logging::read(given)?.check()?;
                serve.check().await
            }
            Self::Health(serve) => health::check(serve.config.admin_listen),
        }
    }
}

impl Serve {
    async fn run(self) -> Result<(), Failure> {
        let dev = self.config.dev;
        let has_tls = self.config.transport.tls_cert.is_some();
        let scheme = if has_tls { "https" } else { "http" };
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

    async fn check(self) -> Result<(), Failure> {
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
        let mods = self.osu_mods.map(ModTable::load).transpose()?;
        let (server, mut services) = if self.osu_web {
            if self.world.is_some() || self.config.dev {
                return Err("--osu-web takes users and tokens from osu-web, so it cannot go with --world or --dev".into());
            }
            read_osu_web(&mut self.config)?.services(Server::new(self.config))
        } else {
            let world = self.world.map(World::load).transpose()?.unwrap_or_default();
            (Server::new(self.config), Services::new(world))
        };
        services.mods = mods.unwrap_or_default().into();
        Ok(services.add_hubs(server))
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

/// Whether a flag, a variable or the config file has set a switch.
fn is_given(matches: &ArgMatches, from_file: &[Id], id: &str) -> bool {
    matches.value_source(id) != Some(ValueSource::DefaultValue)
        || from_file.iter().any(|it| it.as_str() == id)
}

/// Prints each setting that was given, with its source.
fn show(command: &Command, matches: &ArgMatches, from_file: &[Id]) {
    let line = |(name, flag): (&str, &Arg)| {
        let id = flag.get_id().as_str();
        let values: Vec<_> = matches
            .try_get_raw(id)
            .ok()??
            .map(|it| it.to_string_lossy())
            .collect();
        let value = values.join(",");
        let source = match matches.value_source(id)? {
            ValueSource::CommandLine => "flag".into(),
            ValueSource::EnvVariable => flag.get_env()?.to_string_lossy(),
            _ if from_file.contains(flag.get_id()) => "file".into(),
            _ => return None,
        };
        // A key's file is named if it exists. Otherwise the value may be the key itself.
        let paths = matches.try_get_many::<PathBuf>(id).ok().flatten();
        let names_files = paths.is_some_and(|mut paths| paths.all(|path| path.exists()));
        let value = if value.contains("-----BEGIN ") {
            // It may be a private key, given by mistake.
            "[PEM text]"
        } else if flag.is_hide_env_values_set() && !names_files {
            "[redacted]"
        } else {
            &value
        };
        Some(format!("{name} = {value} ({source})"))
    };
    config_file::settings(command)
        .filter_map(line)
        .for_each(say);
}
