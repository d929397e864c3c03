//! The commands that take a server's settings.

use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, Id};

use super::logging::Logging;
use super::output::say;
use super::serve::Serve;
use super::{Failure, config_file, health, misspelt, settings};

#[derive(clap::Subcommand)]
pub(super) enum Serving {
    /// Run the server
    Serve(Serve),
    /// Check the settings, keys and files that `serve` would use, without serving
    Check(Serve),
    /// Exit 0 if the server that runs with these settings is alive
    Health(Serve),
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
                    serve.choose_resuming();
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
