//! Putting a server together, and running it until its drain ends.

pub(crate) mod http;
pub(crate) mod node;
mod signals;
mod tasks;

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::mem;
use std::net::{SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use actix_web::web::ServiceConfig;
use futures_util::StreamExt;
use futures_util::future::try_join;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use prometheus_client::registry::{Metric, Registry};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use self::node::Node;
use self::signals::Signals;
use self::tasks::Task;
use crate::admin::operator::Routes;
use crate::auth::{Authenticator, Issuer};
use crate::backplane::store::Store;
use crate::cluster;
use crate::config::Config;
use crate::error::server::ServerError;
use crate::hub::{Endpoint, Hub, HubContext, SavedEntity, SavedKind};
use crate::telemetry::{Service, ServiceState};
use crate::transport::listener;
use crate::transport::tls::Tls;

/// How long the exit waits for the other threads to drop their tasks. That is when a write that
/// is not stored yet goes to the data folder.
const LAST_DROPS: Duration = Duration::from_secs(5);

pub(crate) type MakeEndpoint = Box<dyn FnOnce(HubContext) -> Endpoint + Send>;

/// A server's settings, hubs, HTTP routes and background tasks.
#[must_use]
pub struct Server {
    pub(crate) config: Config,
    hubs: Vec<MakeEndpoint>,
    /// What each hub's connections share, by the hub's type.
    shared: HashMap<TypeId, Arc<dyn Any + Send + Sync>>,
    saved_kinds: Vec<SavedKind>,
    /// The test kit gives a server the issuer of the one before it.
    pub(crate) issuer: Option<Issuer>,
    routes: Vec<Routes>,
    admin_routes: Vec<Routes>,
    metrics: Registry,
    services: Vec<Service>,
    pub(crate) tasks: Vec<Task>,
    /// The test kit's, in place of the one in `--data-dir`.
    pub(crate) store: Option<Store>,
}

impl Server {
    /// A server with no hubs yet.
    pub fn new(config: Config) -> Self {
        Self {
            config,
            hubs: Vec::new(),
            shared: HashMap::new(),
            saved_kinds: Vec::new(),
            issuer: None,
            routes: Vec::new(),
            admin_routes: Vec::new(),
            metrics: Registry::default(),
            services: Vec::new(),
            tasks: Vec::new(),
            store: None,
        }
    }

    /// Serves hub `H`, whose connections all see `shared`.
    pub fn hub<H: Hub>(mut self, shared: H::Shared) -> Self {
        let shared = Arc::new(shared);
        self.shared.insert(TypeId::of::<H>(), shared.clone());
        self.hubs
            .push(Box::new(|context| Endpoint::new::<H>(shared, context)));
        self
    }

    /// Saves the entities of type `E`, and restores those that other processes have saved.
    ///
    /// # Panics
    ///
    /// If the entity's [hub](Self::hub) has not been added yet.
    pub fn saved<E: SavedEntity>(mut self) -> Self {
        let Some(shared) = self.shared.get(&TypeId::of::<E::Hub>()) else {
            panic!("add the hub {} before saving its {}", E::Hub::NAME, E::KIND);
        };
        self.saved_kinds.push(SavedKind::of::<E>(shared.clone()));
        self
    }

    /// Serves actix-web routes beside the hubs. They must answer within 15 seconds, and cannot be
    /// websockets. A route is open to anyone unless it takes [`Claims`](crate::Claims).
    /// `configure` runs once on each thread.
    pub fn routes(
        mut self,
        configure: impl Fn(&mut ServiceConfig) + Send + Sync + 'static,
    ) -> Self {
        self.routes.push(Arc::new(configure));
        self
    }

    /// Serves actix-web routes on the admin listener, to whoever may use the admin API.
    pub fn admin_routes(
        mut self,
        configure: impl Fn(&mut ServiceConfig) + Send + Sync + 'static,
    ) -> Self {
        self.admin_routes.push(Arc::new(configure));
        self
    }

    /// Adds a metric to `/metrics`. Keep a clone of it to count with. A counter's name gains
    /// `_total`.
    pub fn metric(mut self, name: &str, help: &str, metric: impl Metric) -> Self {
        self.metrics.register(name, help, metric);
        self
    }

    /// Shows the state of an outside service, such as the game's database, in the console and in
    /// `/status`. `state` is called for each report, so it must not block.
    pub fn service(
        mut self,
        name: &'static str,
        state: impl Fn() -> ServiceState + Send + Sync + 'static,
    ) -> Self {
        let state = Box::new(state);
        self.services.push(Service { name, state });
        self
    }

    /// Binds and runs the server on a runtime of its own, and returns when its drain has ended.
    ///
    /// # Errors
    ///
    /// As [`bind`](Self::bind).
    pub fn run(self) -> Result<(), ServerError> {
        actix::System::new().block_on(async { self.bind().await?.run().await })
    }

    /// Loads the keys and binds both listeners. Call it inside an actix `System` or a tokio
    /// `LocalSet`, whose thread then serves connections too.
    ///
    /// # Errors
    ///
    /// If there is no usable key, an address cannot be bound, the data folder cannot be read, or
    /// two hubs collide.
    pub async fn bind(mut self) -> Result<BoundServer, ServerError> {
        let wanted = self.addresses()?;
        let config = &mut self.config;
        let tls = Tls::load(&config.transport)?;
        let (public, address) = listener::bind(wanted[0], "--listen")?;
        let (admin, admin_address) = listener::bind(wanted[1], "--admin-listen")?;
        (config.listen, config.admin_listen) = (Some(address), admin_address);
        if config.dev {
            // The console's playground connects from the admin listener's origin.
            let localhost = format!("http://localhost:{}", admin_address.port());
            config
                .allow_origin
                .extend([format!("http://{admin_address}"), localhost]);
        }
        Ok(BoundServer {
            tasks: Mutex::new(mem::take(&mut self.tasks)),
            node: Node::start(self, None).await?,
            public,
            tls,
            admin,
        })
    }

    /// Finds the mistakes that `bind` would, but binds nothing: another server may be running.
    #[cfg_attr(not(feature = "osu"), allow(dead_code))]
    pub(crate) async fn check(&self) -> Result<(), ServerError> {
        self.addresses()?;
        self.config.clone().normalize().map_err(ServerError::new)?;
        Tls::load(&self.config.transport)?;
        if cluster::client(&self.config.cluster)?.is_none() {
            let store = Store::in_folder(&self.config.data_dir).map_err(ServerError::system)?;
            store.check().map_err(ServerError::new)?;
        }
        Authenticator::start(&self.config, None).await.map(drop)
    }

    /// The addresses for clients and for operators.
    fn addresses(&self) -> Result<[SocketAddr; 2], ServerError> {
        let config = &self.config;
        let wanted = [config.listen_address(), config.admin_listen];
        match wanted.iter().find(|address| !address.ip().is_loopback()) {
            Some(exposed) if config.dev => Err(ServerError::new(format!(
                "--dev hands a token to anyone who asks, so it listens on loopback only, not on {exposed}"
            ))),
            _ => Ok(wanted),
        }
    }
}

/// A server whose addresses are known, and which is not serving yet.
#[must_use]
pub struct BoundServer {
    node: Arc<Node>,
    /// Never locked: the mutex keeps this type `Sync`, which a task need not be.
    tasks: Mutex<Vec<Task>>,
    public: TcpListener,
    tls: Option<Tls>,
    admin: TcpListener,
}

impl BoundServer {
    /// Where game clients connect.
    pub fn address(&self) -> SocketAddr {
        self.node.env.config.listen_address()
    }

    /// Where operators do.
    pub fn admin_address(&self) -> SocketAddr {
        self.node.env.config.admin_listen
    }

    /// Serves until a drain has ended. SIGTERM or SIGINT begins one, and a second signal ends it.
    /// SIGHUP is ignored.
    ///
    /// # Errors
    ///
    /// If a thread or a listener cannot be started.
    pub fn run(self) -> impl Future<Output = Result<(), ServerError>> {
        // Before the first poll, so that a caller can announce the server in between.
        let (signals, supervisor) = (Signals::listen(), self.node.operator.supervisor.clone());
        async move {
            let mut signals = signals.map_err(ServerError::system)?;
            let signalled = async {
                signals.next().await;
                supervisor.begin_drain().await;
                signals.next().await;
                supervisor.stop_now();
            };
            self.run_until(signalled).await
        }
    }

    /// Serves until a drain has ended, and begins one when `drain` resolves. It leaves signals
    /// alone. Dropping the future stops the other threads, with no drain.
    ///
    /// # Errors
    ///
    /// If a thread or a listener cannot be started.
    pub async fn run_until(self, drain: impl Future<Output = ()>) -> Result<(), ServerError> {
        let (node, public, tls) = (self.node, self.public, self.tls);
        let finish = node.env.shutdown.finished.clone().drop_guard();
        node.backplane.directory().add_this_thread();
        for task in self.tasks.into_inner() {
            (task.spawn)(node.handle.clone());
        }
        let cores = || thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let workers = TaskTracker::new();
        for worker in 1..node.env.config.workers.unwrap_or_else(cores).get() {
            let (node, tls, running) = (node.clone(), tls.clone(), workers.token());
            let public = public.try_clone().map_err(ServerError::system)?;
            let serve = move || {
                let serving = when_woken(async {
                    node.backplane.directory().add_this_thread();
                    http::serve_clients(node, public, tls).await
                });
                if let Err(error) = actix::System::new().block_on(serving) {
                    log::error!("worker {worker} could not start: {error}");
                }
                drop(running);
            };
            thread::Builder::new()
                .name(format!("worker-{worker}"))
                .spawn(serve)
                .map_err(ServerError::system)?;
        }

        if let Some(tls) = tls.clone() {
            let finished = node.env.shutdown.finished.clone();
            actix::spawn(finished.run_until_cancelled_owned(tls.follow_renewals()));
        }
        let draining = async {
            drain.await;
            node.operator.supervisor.begin_drain().await;
            std::future::pending().await
        };
        let serving = try_join(
            http::serve_clients(node.clone(), public, tls),
            http::serve_operators(node.operator.clone(), self.admin),
        );
        let served = when_woken(async {
            tokio::select! {
                served = serving => served,
                never = draining => never,
            }
        });
        let served = served.await;
        node.backplane.exit().await;
        drop(finish);
        workers.close();
        if timeout(LAST_DROPS, workers.wait()).await.is_err() {
            log::warn!("stopping without {} blocked threads", workers.len());
        }
        served.map_err(ServerError::system)?;
        log::info!("stopped");
        Ok(())
    }
}

/// Polls a future only for its own wakes. A thread polls its main future whenever any task wakes.
async fn when_woken<T>(future: impl Future<Output = T>) -> T {
    FuturesUnordered::from_iter([future])
        .select_next_some()
        .await
}
