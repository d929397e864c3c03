//! Tic-tac-toe at tables: a whole small game, which runs alone or as a cluster.
//!
//! Run `cargo run --example tables -- --dev`, and open <http://localhost:8080> in two tabs.
//!
//! | File | Shows |
//! |---|---|
//! | `board` | The game's rules, which know nothing of the server |
//! | `table` | A saved entity with a turn timer, held seats, and a result saved before it is sent |
//! | `players` | A hub with a login check, a rate limit and a room list |
//! | `stewards` | A second hub at the same tables, with its own scope and a role check |
//! | `routes` | A signed webhook, a route that checks tokens, and admin routes |
//! | `tasks` | A task on every node, and one for the whole cluster |
//! | `store` | SQLite, kept off the server's threads |

mod board;
#[path = "../common/mod.rs"]
mod common;
mod players;
mod routes;
mod stewards;
mod store;
mod table;
mod tasks;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::path::PathBuf;

use oneseat::prometheus_client::metrics::counter::Counter;
use oneseat::{Config, Server};

use self::players::Player;
use self::stewards::Steward;
use self::store::Store;
use self::table::Table;

#[derive(clap::Args)]
struct Settings {
    /// The SQLite file. The nodes of a cluster must share it
    #[arg(long, value_name = "FILE", default_value = "tables.sqlite")]
    database: PathBuf,

    /// The secret that the shop signs its webhook with; without one the webhook is off
    #[arg(long, env = "SHOP_SECRET", hide_env_values = true)]
    shop_secret: Option<String>,

    #[command(flatten)]
    config: Config,
}

/// What the hubs, tables, routes and tasks of one node share.
#[derive(Clone)]
pub struct App {
    store: Store,
    shop_secret: Option<String>,
    games_played: Counter,
}

fn server(config: Config, store: Store, shop_secret: Option<String>) -> Server {
    let app = App {
        store,
        shop_secret,
        games_played: Counter::default(),
    };
    let [public, admin, house, champion] = [(); 4].map(|()| app.clone());
    Server::new(config)
        .metric("tables_games", "Finished games", app.games_played.clone())
        .hub::<Player>(app)
        .hub::<Steward>(())
        .saved::<Table>()
        .routes(move |routes| routes::public(&public, routes))
        .admin_routes(move |routes| routes::admin(&admin, routes))
        .task("house table", async move |server| {
            tasks::keep_house_table_open(&house, &server).await;
        })
        .cluster_task("champion", async move |server| {
            tasks::announce_champion(&champion, &server).await;
        })
}

#[actix::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let settings: Settings = oneseat::cli::parse();
    let store = Store::open(&settings.database)?;
    let server = server(settings.config, store, settings.shop_secret);
    let server = server.bind().await?;
    println!("Play at http://{}", server.address());
    Ok(server.run().await?)
}
