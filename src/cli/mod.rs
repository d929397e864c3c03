//! The `oneseat` command, and its handling of settings and logs for a server of your own.

mod admin;
mod config_file;
mod connect;
#[cfg(oneseat_fuzz)]
#[path = "../../fuzz/checks/cli.rs"]
pub(crate) mod fuzz;
#[cfg(feature = "osu")]
mod health;
mod log_queue;
mod logging;
mod misspelt;
mod output;
#[cfg(feature = "sentry")]
mod sentry;
#[cfg(feature = "osu")]
mod serve;
mod settings;

use std::io::Write;
use std::process::ExitCode;

use clap::{Args, Command, CommandFactory, FromArgMatches, Parser};

use self::admin::Admin;
use self::connect::Connect;
#[cfg(feature = "osu")]
use self::serve::Serving;

/// The error that ends a command, worded for the person who ran it.
type Failure = Box<dyn std::error::Error>;

/// A SignalR hub server that keeps one client instance per user
#[derive(Parser)]
#[command(name = "oneseat", version, max_term_width = 100)]
#[cfg_attr(
    feature = "osu",
    command(after_help = "To try it: oneseat serve --dev")
)]
enum Oneseat {
    #[cfg(feature = "osu")]
    #[command(flatten)]
    Serving(Box<Serving>),
    /// Join the hubs as one client, print what arrives, and make calls from standard input
    Connect(Connect),
    #[command(flatten)]
    Admin(Admin),
    /// Print a script that completes these commands and their flags in a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the `oneseat` command on the process's arguments.
pub fn main() -> ExitCode {
    let outcome = actix::System::new().block_on(run()).map_err(report);
    log::logger().flush();
    log_queue::flush();
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run() -> Result<(), Failure> {
    let command = Oneseat::command();
    #[cfg(feature = "osu")]
    let command = Serving::with_server_flags(command);
    #[cfg_attr(not(feature = "osu"), allow(unused_variables))]
    let (matches, from_file) = settings::parse(command.clone())?;
    match Oneseat::from_arg_matches(&matches)? {
        #[cfg(feature = "osu")]
        Oneseat::Serving(serving) => serving.run(&command, &matches, &from_file).await,
        Oneseat::Connect(connect) => connect.run().await,
        Oneseat::Admin(admin) => admin.run().await,
        Oneseat::Completions { shell } => {
            // Made in memory, because `generate` panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command.clone(), "oneseat", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
    }
}

/// Prints a failure. Once logging has started it goes to the log, and so to Sentry too.
fn report(failure: Failure) {
    if log::log_enabled!(log::Level::Error) {
        log::error!("{failure}");
    } else {
        output::complain(failure);
    }
}

/// Reads a server's settings and prepares its process, as `oneseat serve` does.
///
/// `T` is [`Config`](crate::Config), or clap arguments of your own that flatten it. Settings come
/// from flags, then variables, then the TOML file named by `--config`. This also installs the
/// logger (`--log-format`, `--sentry-dsn`, `RUST_LOG`), sends panics to it, and raises the limit on
/// open files. To keep a logger of your own, parse with clap directly instead.
///
/// After `--help`, or on a mistake in the settings, it prints and exits the process.
///
/// ```no_run
/// #[derive(clap::Args)]
/// struct Settings {
///     /// The message of the day
///     #[arg(long)]
///     greeting: Option<String>,
///     #[command(flatten)]
///     config: oneseat::Config,
/// }
///
/// let Settings { greeting, config } = oneseat::cli::parse();
/// let server = oneseat::Server::new(config);
/// ```
pub fn parse<T: Args>() -> T {
    // Without this, clap would describe the program with the doc comment of a flattened type.
    let command = T::augment_args(Command::default())
        .about(None)
        .long_about(None);
    let command = settings::with_server_flags(command);
    let parsed = settings::parse(command.clone()).and_then(|(matches, _)| {
        settings::prepare_process(&command, &matches)?;
        Ok(T::from_arg_matches(&matches)?)
    });
    parsed.unwrap_or_else(|failure| {
        report(failure);
        std::process::exit(1)
    })
}
