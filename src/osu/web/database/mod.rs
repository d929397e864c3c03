//! osu-web's MySQL: declared statements, a deadline on every use, and further tries within it.

mod pool;

use std::sync::Arc;
use std::time::Duration;

use mysql_async::prelude::{FromRow, FromValue, Queryable};
use mysql_async::{Conn, Error, Params, Row, Transaction, TxOpts, Value};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use self::pool::Pool;
use super::service::{Health, Outcome, ServiceError};
use super::settings::MysqlSettings;
use crate::osu::retry::retry;

/// The longest that one use may take, with its wait for a connection and all its tries.
const DEADLINE: Duration = Duration::from_secs(4);
const PROBE_PERIOD: Duration = Duration::from_secs(1);

/// A statement. Only [`sql!`] makes one, so `check --osu-web` knows all that the server can run.
#[derive(Clone, Copy)]
pub(super) struct Sql(pub &'static str);

inventory::collect!(Sql);

/// Declares a statement, which is these literals joined.
macro_rules! sql {
    ($($part:expr),+ $(,)?) => {{
        use $crate::osu::web::database::Sql;
        const SQL: Sql = Sql(concat!($($part),+));
        inventory::submit!(SQL);
        SQL
    }};
}
pub(super) use sql;

impl From<Error> for ServiceError {
    fn from(error: Error) -> Self {
        /// The SQLSTATE classes of truncation, bad data, constraints, and syntax or rights.
        const LASTING_CLASSES: [&str; 4] = ["01", "22", "23", "42"];
        /// Values that do not suit a column, for which there is no class.
        const LASTING_CODES: [u16; 6] = [1267, 1270, 1364, 1366, 3819, 3988];
        /// The limits on connections, queries and prepared statements, which are in class 42.
        const LIMITS: [u16; 3] = [1203, 1226, 1461];

        let Error::Server(error) = error else {
            return Self::Unanswered(format!("MySQL did not answer: {}", cause(&error)));
        };
        let is_lasting = LASTING_CODES.contains(&error.code)
            || LASTING_CLASSES.iter().any(|it| error.state.starts_with(it));
        if is_lasting && !LIMITS.contains(&error.code) {
            Self::Refused(format!("MySQL refused: {}", error.message))
        } else {
            unavailable(error.message)
        }
    }
}

/// The innermost cause, without the driver's repeated prefixes.
fn cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}

fn unavailable(cause: String) -> ServiceError {
    ServiceError::Unavailable(format!("MySQL is unavailable: {cause}"))
}

fn silence() -> String {
    format!("silent for {DEADLINE:?}")
}

/// For a request that cannot have had an effect, even if it got no answer.
fn without_effect(error: ServiceError) -> ServiceError {
    match error {
        ServiceError::Unanswered(cause) => ServiceError::Unavailable(cause),
        other => other,
    }
}

#[derive(Clone)]
pub(super) struct Database {
    pool: Arc<Pool>,
    pub health: Health,
}

impl Database {
    /// Connects only when a connection is needed.
    pub fn new(settings: MysqlSettings, health: Health) -> Self {
        let pool = Arc::new(Pool::new(settings));
        Self { pool, health }
    }

    pub fn name(&self) -> &str {
        self.pool.options.db_name().unwrap_or_default()
    }

    /// Who connects to what, for an operator to read.
    pub fn address(&self) -> String {
        let options = &self.pool.options;
        let (host, port) = (options.ip_or_hostname(), options.tcp_port());
        let user = options.user().unwrap_or_default();
        format!("{user}@{host}:{port}/{}", self.name())
    }

    /// Whether the latest connection uses TLS.
    pub fn is_encrypted(&self) -> bool {
        self.pool.is_encrypted()
    }

    /// Whether MySQL takes writes. `own` is the probe's connection, if it has one.
    pub async fn probe(&self, own: &mut Option<Conn>) -> Outcome {
        let probed = timeout(DEADLINE, self.pool.probe(own)).await;
        probed.unwrap_or_else(|_| Err(unavailable(silence())))
    }

    /// Keeps asking whether MySQL takes writes, for its health and for the pool's sake.
    pub async fn keep_probing(&self) {
        let mut connection = None;
        loop {
            let failure = self.probe(&mut connection).await.err();
            if failure.is_some() {
                self.pool.start_afresh();
            }
            self.health.report(failure);
            sleep(PROBE_PERIOD / 10).await;
            let _ = timeout(PROBE_PERIOD, self.pool.was_cut.notified()).await;
        }
    }

    /// Has MySQL check a statement, without running it. This tries once.
    pub async fn prepare(&self, sql: &'static str) -> Outcome {
        self.once(Instant::now() + DEADLINE, async |connection| {
            let statement = connection.prep(sql).await?;
            Ok(connection.close(statement).await?)
        })
        .await
    }

    pub async fn rows<T: FromRow>(&self, sql: Sql, params: impl Into<Params>) -> Outcome<Vec<T>> {
        let params = params.into();
        self.insist(async |it| rows(it, sql, params.clone()).await.map_err(without_effect))
            .await
    }

    pub async fn row<T: FromRow>(&self, sql: Sql, params: impl Into<Params>) -> Outcome<Option<T>> {
        Ok(self.rows(sql, params).await?.into_iter().next())
    }

    /// For rows that have too many columns for a tuple.
    pub async fn wide_rows(&self, sql: Sql, params: impl Into<Params>) -> Outcome<Vec<Columns>> {
        let rows = self.rows::<Row>(sql, params).await?.into_iter();
        let columns = rows.map(|row| Columns(sql, row.unwrap_raw().into_iter()));
        Ok(columns.collect())
    }

    pub async fn execute(&self, sql: Sql, params: impl Into<Params>) -> Outcome {
        let params = params.into();
        self.insist(async |it| execute(it, sql, params.clone()).await)
            .await
    }

    /// Commits what `work` does. It runs again if a try is known to have been rolled back.
    pub async fn transaction<T>(
        &self,
        mut work: impl AsyncFnMut(&mut Transaction<'_>) -> Outcome<T>,
    ) -> Outcome<T> {
        self.insist(async |connection| {
            let begun = connection.start_transaction(TxOpts::new()).await;
            let mut transaction = begun.map_err(|error| without_effect(error.into()))?;
            let outcome = work(&mut transaction).await.map_err(without_effect)?;
            transaction.commit().await?;
            Ok(outcome)
        })
        .await
    }

    /// Repeats what failed without an effect, until the deadline. In an outage that has already
    /// lasted so long, it tries once: callers would only pile up.
    async fn insist<T>(&self, mut work: impl AsyncFnMut(&mut Conn) -> Outcome<T>) -> Outcome<T> {
        let deadline = Instant::now() + DEADLINE;
        let again = |error: &ServiceError, pause| {
            matches!(error, ServiceError::Unavailable(_))
                && Instant::now() + pause + DEADLINE / 8 < deadline
                && self.health.failing_for() < Some(DEADLINE)
        };
        retry(async || self.once(deadline, &mut work).await, again).await
    }

    async fn once<T>(
        &self,
        deadline: Instant,
        work: impl AsyncFnOnce(&mut Conn) -> Outcome<T>,
    ) -> Outcome<T> {
        let lent = timeout_at(deadline, Box::pin(self.pool.lend())).await;
        let mut lent = lent.map_err(|_| unavailable(silence()))??;
        let attempt = async move {
            let outcome = work(lent.connection()).await;
            lent.give_back(outcome.is_ok()).await;
            outcome
        };
        let late = |_| ServiceError::Unanswered(format!("MySQL did not answer: {}", silence()));
        timeout_at(deadline, Box::pin(attempt))
            .await
            .map_err(late)?
    }
}

pub(super) async fn execute(
    connection: &mut impl Queryable,
    sql: Sql,
    params: impl Into<Params>,
) -> Outcome {
    Ok(connection.exec_drop(sql.0, params.into()).await?)
}

/// Runs a query on a connection or in a transaction. The driver's own conversion would panic on a
/// column of an unexpected type.
pub(super) async fn rows<T: FromRow>(
    connection: &mut impl Queryable,
    sql: Sql,
    params: impl Into<Params>,
) -> Outcome<Vec<T>> {
    let rows: Vec<Row> = connection.exec(sql.0, params.into()).await?;
    let rows = rows.into_iter().map(T::from_row_opt);
    rows.map(|row| row.map_err(|_| unexpected(sql))).collect()
}

fn unexpected(Sql(sql): Sql) -> ServiceError {
    ServiceError::Refused(format!("an unexpected value came from: {sql}"))
}

/// The columns of a row that have not been read yet.
pub(super) struct Columns(Sql, std::vec::IntoIter<Option<Value>>);

impl Columns {
    /// Reads the next column, from the left.
    pub fn take<T: FromValue>(&mut self) -> Outcome<T> {
        let value = self.1.next().flatten().map(T::from_value_opt);
        value.and_then(Result::ok).ok_or_else(|| unexpected(self.0))
    }
}
