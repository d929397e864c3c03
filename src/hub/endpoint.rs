//! A hub as the rest of the core sees it, with its types erased.

use std::rc::Rc;
use std::sync::Arc;

use actix::Recipient;
use actix_http::header::HeaderMap;
use actix_web::web::{Data, ServiceConfig};
use futures_util::future::LocalBoxFuture;

use super::{
    Applicant, Clients, Connection, Hub, Inbox, LocalUsers, Methods, SavedKind, ServerHandle,
    StartEntity, driver, login,
};
use crate::auth::TokenRules;
use crate::auth::refusal::Refusal;
use crate::backplane::Backplane;
use crate::delivery::groups::{GroupKey, GroupName};
use crate::delivery::peer::Peer;
use crate::environment::Environment;
use crate::telemetry::HubInfo;

/// What hub code reaches of the server that runs it.
#[derive(Clone)]
pub(crate) struct HubContext {
    pub env: Arc<Environment>,
    pub backplane: Arc<dyn Backplane>,
    pub users: Arc<dyn LocalUsers>,
    pub supervisor: Recipient<StartEntity>,
    pub saved_kinds: Arc<[SavedKind]>,
}

pub(crate) struct Endpoint {
    pub info: Arc<HubInfo>,
    pub path: &'static str,
    pub tokens: TokenRules,
    /// The groups that share a subscription, by their common prefix.
    pub group_family: Option<GroupKey>,
    definition: Arc<dyn ErasedHub>,
}

/// What a hub's connections share.
pub(super) struct Definition<H: Hub> {
    pub server: ServerHandle,
    pub clients: Clients<H>,
    pub shared: Arc<H::Shared>,
    pub methods: Methods<H>,
}

pub(super) trait ErasedHub: Send + Sync {
    fn method_name(&self, target: &str) -> Option<&'static str>;
    fn authorize<'a>(
        &'a self,
        headers: &'a HeaderMap,
        applicant: &'a mut Applicant,
    ) -> LocalBoxFuture<'a, Result<(), Refusal>>;
    fn drive(self: Arc<Self>, peer: Arc<Peer>, inbox: Rc<Inbox>) -> LocalBoxFuture<'static, ()>;
    fn share_clients(&self, app: &mut ServiceConfig);
}

impl<H: Hub> ErasedHub for Definition<H> {
    fn method_name(&self, target: &str) -> Option<&'static str> {
        self.methods.find(target).map(|method| method.name)
    }

    fn authorize<'a>(
        &'a self,
        headers: &'a HeaderMap,
        applicant: &'a mut Applicant,
    ) -> LocalBoxFuture<'a, Result<(), Refusal>> {
        Box::pin(login::authorize(self, headers, applicant))
    }

    fn drive(self: Arc<Self>, peer: Arc<Peer>, inbox: Rc<Inbox>) -> LocalBoxFuture<'static, ()> {
        Box::pin(driver::drive(Rc::new(Connection::new(self, peer)), inbox))
    }

    fn share_clients(&self, app: &mut ServiceConfig) {
        app.app_data(Data::new(self.clients.clone()));
    }
}

impl Endpoint {
    pub fn new<H: Hub>(shared: Arc<H::Shared>, context: HubContext) -> Self {
        let methods = Methods::of_hub();
        let method_names = Vec::from_iter(methods.entries.iter().map(|method| method.name));
        let info = HubInfo {
            name: H::NAME.into(),
            exempt: H::EXEMPT,
            group_delay: H::group_delay,
            metrics: context.env.metrics.for_hub(H::NAME, &method_names),
        };
        let definition = Definition::<H> {
            clients: Clients::new(context.backplane.clone()),
            server: ServerHandle { context },
            shared,
            methods,
        };
        Self {
            info: Arc::new(info),
            path: H::PATH,
            tokens: H::TOKENS,
            group_family: H::SHARED_SUBSCRIPTION
                .map(|prefix| definition.clients.key(GroupName::Named(prefix.into()))),
            definition: Arc::new(definition),
        }
    }

    /// A method's name as the hub declared it, or `target` itself if there is no such method.
    pub fn method_name<'a>(&self, target: &'a str) -> &'a str {
        self.definition.method_name(target).unwrap_or(target)
    }

    /// Runs the hub's own check on a login.
    pub async fn authorize(
        &self,
        headers: &HeaderMap,
        applicant: &mut Applicant,
    ) -> Result<(), Refusal> {
        self.definition.authorize(headers, applicant).await
    }

    /// Runs the hub's code for one connection, and ends when its hub state is cleaned up.
    pub fn drive(&self, peer: Arc<Peer>, inbox: Rc<Inbox>) -> LocalBoxFuture<'static, ()> {
        self.definition.clone().drive(peer, inbox)
    }

    /// Lets HTTP routes extract this hub's `Data<Clients<H>>`.
    pub fn share_clients(&self, app: &mut ServiceConfig) {
        self.definition.share_clients(app);
    }
}
