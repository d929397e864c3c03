//! Results, coins and suspensions in SQLite.

use std::path::Path;
use std::sync::Arc;

use oneseat::{HubError, UserId};
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Mutex;

use crate::board::Board;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS results (id TEXT PRIMARY KEY, first TEXT, second TEXT, winner TEXT, how TEXT);
    CREATE INDEX IF NOT EXISTS results_by_winner ON results (winner);
    CREATE TABLE IF NOT EXISTS boards (id TEXT PRIMARY KEY, board TEXT);
    CREATE TABLE IF NOT EXISTS coins (id TEXT PRIMARY KEY, user TEXT, amount INTEGER);
    CREATE INDEX IF NOT EXISTS coins_by_user ON coins (user);
    CREATE TABLE IF NOT EXISTS suspended (user TEXT PRIMARY KEY);
";

#[derive(Clone)]
pub struct Store(pub Arc<Mutex<Connection>>);

/// A finished game. Its id makes saving it twice harmless.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GameResult {
    pub id: String,
    pub players: [UserId; 2],
    pub winner: Option<UserId>,
    pub how: String,
    pub board: Board,
}

impl Store {
    pub fn open(path: &Path) -> rusqlite::Result<Self> {
        let database = Connection::open(path)?;
        database.execute_batch(SCHEMA)?;
        Ok(Self(Arc::new(Mutex::new(database))))
    }

    /// Runs one transaction on a thread that may block.
    async fn run<T: Send + 'static>(
        &self,
        queries: impl FnOnce(&Transaction) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, HubError> {
        let mut database = self.0.clone().lock_owned().await;
        let running = tokio::task::spawn_blocking(move || {
            let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = queries(&transaction)?;
            transaction.commit().map(|()| value)
        });
        let outcome = running.await.map_err(HubError::internal)?;
        outcome.map_err(HubError::internal)
    }

    pub async fn save(self, result: GameResult) -> Result<(), HubError> {
        self.run(move |database| {
            let [first, second] = result.players.each_ref().map(UserId::as_str);
            let winner = result.winner.as_ref().map(UserId::as_str);
            let sql = "INSERT OR IGNORE INTO results VALUES (?, ?, ?, ?, ?)";
            let row = (&result.id, first, second, winner, &result.how);
            database.execute(sql, row)?;
            let board = (&result.id, json!(result.board).to_string());
            database
                .execute("INSERT OR IGNORE INTO boards VALUES (?, ?)", board)
                .map(drop)
        })
        .await
    }

    pub async fn result(&self, id: String) -> Result<Option<GameResult>, HubError> {
        let sql = "SELECT json_object('id', id, 'players', json_array(first, second),
                   'winner', winner, 'how', how, 'board', json(board))
                   FROM results JOIN boards USING (id) WHERE id = ?";
        let found =
            self.run(move |database| database.query_one(sql, [id], |row| row.get(0)).optional());
        let result = found.await?.map(|json: String| serde_json::from_str(&json));
        result.transpose().map_err(HubError::internal)
    }

    pub async fn wins(self, user: UserId) -> Result<u32, HubError> {
        let sql = "SELECT count(*) FROM results WHERE winner = ?";
        self.run(move |database| database.query_one(sql, [user.as_str()], |row| row.get(0)))
            .await
    }

    /// Who has won most, and how often.
    pub async fn champion(&self) -> Result<Option<(String, u32)>, HubError> {
        let sql = "SELECT winner, count(*) FROM results WHERE winner IS NOT NULL
                   GROUP BY winner ORDER BY count(*) DESC, winner LIMIT 1";
        self.run(|database| database.query_one(sql, [], |row| row.try_into()).optional())
            .await
    }

    pub async fn coins(&self, user: UserId) -> Result<i64, HubError> {
        self.run(move |database| balance(database, &user)).await
    }

    /// Credits an order once, however often the shop reports it. Gives the new balance.
    pub async fn credit(&self, order: String, user: UserId, coins: u32) -> Result<i64, HubError> {
        self.run(move |database| {
            let sql = "INSERT OR IGNORE INTO coins VALUES (?, ?, ?)";
            database.execute(sql, (order, user.as_str(), coins))?;
            balance(database, &user)
        })
        .await
    }

    /// Moves one coin, and gives both new balances. `None` if the giver has no coin.
    pub async fn tip(&self, from: UserId, to: UserId) -> Result<Option<[i64; 2]>, HubError> {
        self.run(move |database| {
            if balance(database, &from)? < 1 {
                return Ok(None);
            }
            let sql = "INSERT INTO coins VALUES (NULL, ?, -1), (NULL, ?, 1)";
            database.execute(sql, [from.as_str(), to.as_str()])?;
            Ok(Some([balance(database, &from)?, balance(database, &to)?]))
        })
        .await
    }

    pub async fn suspend(&self, user: UserId) -> Result<(), HubError> {
        let sql = "INSERT OR IGNORE INTO suspended VALUES (?)";
        self.run(move |database| database.execute(sql, [user.as_str()]).map(drop))
            .await
    }

    pub async fn is_suspended(&self, user: UserId) -> Result<bool, HubError> {
        let sql = "SELECT 1 FROM suspended WHERE user = ?";
        self.run(move |database| database.prepare(sql)?.exists([user.as_str()]))
            .await
    }
}

fn balance(database: &Transaction, user: &UserId) -> rusqlite::Result<i64> {
    let sql = "SELECT coalesce(sum(amount), 0) FROM coins WHERE user = ?";
    database.query_one(sql, [user.as_str()], |row| row.get(0))
}
