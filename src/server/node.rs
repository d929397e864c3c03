//! Wires the parts of one running server together.

use std::sync::Arc;

use actix::dev::channel::channel;
use actix::{Addr, Context};
use actix_web::web::Data;

use super::Server;
use crate::actors::entity;
use crate::actors::supervisor::{Supervisor, SupervisorActor};
use crate::admin::operator::{Operator, Routes};
use crate::admin::stored_bans::StoredBans;
use crate::auth::Authenticator;
use crate::backplane::store::Store;
use crate::backplane::{Backplane, SingleNode};
use crate::cluster::{self, Cluster, Connector};
use crate::environment::Environment;
use crate::error::server::ServerError;
use crate::hub::{Endpoint, HubContext, ServerHandle};
use crate::rules::ids::NodeId;
use crate::transport::gate::Gate;

/// What the listeners and the test kit hold of a running server.
pub(crate) struct Node {
    pub env: Arc<Environment>,
    pub backplane: Arc<dyn Backplane>,
    pub handle: ServerHandle,
    /// Behind the clients' listener.
    pub gate: Arc<Gate>,
    pub routes: Vec<Routes>,
    /// Behind the admin listener.
    pub operator: Arc<Operator>,
}

/// What a node of the test kit's cluster is given, in place of a real Redis and random values.
pub(crate) struct TestNode {
    pub redis: Arc<dyn Connector>,
    pub id: NodeId,
}

impl Node {
    /// Starts the supervisor on this thread, and joins the cluster if there is one.
    pub async fn start(
        mut server: Server,
        test: Option<TestNode>,
    ) -> Result<Arc<Self>, ServerError> {
        server.config.normalize().map_err(ServerError::new)?;
        let auth = Authenticator::start(&server.config, server.issuer).await?;
        let denylist = auth.denylist.clone();
        let env = Arc::new(Environment {
            services: server.services,
            ..Environment::new(server.config)
        });
        env.metrics.added.get_or_init(|| server.metrics);

        // A capacity of zero lets operators' requests through however busy the supervisor is.
        let (address, mailbox) = channel(0);
        let supervisor = Supervisor(Addr::new(address));
        let prepare = |redis, id| Cluster::prepare(redis, id, &env, &denylist, &supervisor);
        let cluster = match test {
            Some(test) => Some(prepare(test.redis, test.id)),
            None => cluster::client(&env.config.cluster)?
                .map(|client| prepare(Arc::new(client), NodeId(rand::random()))),
        };
        // No other process reaches the test kit's store.
        let is_store_shared = server.store.is_none();
        let (backplane, store): (Arc<dyn Backplane>, _) = match &cluster {
            Some(unstarted) => (unstarted.cluster.clone(), None),
            None => {
                let in_folder =
                    || Store::in_folder(&env.config.data_dir).map_err(ServerError::system);
                let store = server.store.map_or_else(in_folder, Ok)?;
                (Arc::new(SingleNode::new(&env, store.clone())), Some(store))
            }
        };

        let context = HubContext {
            env: env.clone(),
            backplane: backplane.clone(),
            users: Arc::new(supervisor.clone()),
            supervisor: supervisor.0.clone().recipient(),
            saved_kinds: server.saved_kinds.into(),
        };
        let makers = server.hubs.into_iter();
        let hubs = Vec::from_iter(makers.map(|make| Arc::new(make(context.clone()))));
        check_hubs(&hubs)?;

        if !context.saved_kinds.is_empty() {
            let restorer = || entity::restorer(context.clone(), supervisor.0.clone());
            backplane.directory().restorer.get_or_init(restorer);
        }
        let handle = ServerHandle { context };
        let extractable = extractable(handle.clone(), hubs.clone());
        server.routes.insert(0, extractable.clone());
        server.admin_routes.insert(0, extractable);

        let actor = SupervisorActor::new(env.clone(), backplane.clone(), denylist.clone());
        Context::with_receiver(mailbox).run(actor);
        if let Some(unstarted) = cluster {
            let families = hubs.iter().filter_map(|hub| hub.group_family.clone());
            unstarted.start(families.collect()).await?;
        }
        let operator = Arc::new(Operator {
            env: env.clone(),
            backplane: backplane.clone(),
            supervisor: supervisor.clone(),
            denylist,
            changing_denials: Default::default(),
            hubs: hubs.clone(),
            routes: server.admin_routes,
        });
        if let Some(store) = store {
            let bans = StoredBans::load(store, operator.clone()).await;
            let bans = bans.map_err(ServerError::new)?;
            if is_store_shared {
                actix::spawn(bans.follow());
            }
        }
        backplane.entities().start().await;
        let gate = Gate::new(env.clone(), backplane.clone(), supervisor, auth, hubs);
        Ok(Arc::new(Self {
            env,
            backplane,
            handle,
            gate: Arc::new(gate),
            routes: server.routes,
            operator,
        }))
    }
}

/// Lets the game's routes extract `Data<ServerHandle>`, and each hub's `Data<Clients<H>>`.
fn extractable(handle: ServerHandle, hubs: Vec<Arc<Endpoint>>) -> Routes {
    Arc::new(move |app| {
        app.app_data(Data::new(handle.clone()));
        hubs.iter().for_each(|hub| hub.share_clients(app));
    })
}

fn check_hubs(hubs: &[Arc<Endpoint>]) -> Result<(), ServerError> {
    for (index, hub) in hubs.iter().enumerate() {
        let (name, path) = (&hub.info.name, hub.path);
        if !path.starts_with('/') || path.ends_with('/') {
            return Err(ServerError::new(format!(
                "the path of {name} must look like /chat, not {path}"
            )));
        }
        let mut earlier = hubs[..index].iter();
        // A request's path is matched in any letter case.
        let twin = earlier.find(|it| it.info.name == *name || it.path.eq_ignore_ascii_case(path));
        if let Some(twin) = twin {
            return Err(ServerError::new(format!(
                "{name} has the same name or path as {}",
                twin.info.name
            )));
        }
    }
    Ok(())
}
