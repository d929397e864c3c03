//! The Lua scripts, each of which Redis runs as one atomic step.
//!
//! A script takes one key, so that it runs while its slot moves, unless it is for the home slot.
//! With the flag `allow-oom` it runs even when Redis is full, so that established connections carry
//! on. The test kit restates the scripts in `testing/redis/scripts.rs`: change the two together.

use std::sync::LazyLock;

use redis::{Cmd, Script, ToRedisArgs};

use super::slots::{subject, words};

macro_rules! scripts {
    ($($name:ident: $file:literal,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum Lua {
            $($name,)*
        }

        impl Lua {
            /// Each new connection loads these.
            pub const ALL: [Self; [$($file),*].len()] = [$(Self::$name),*];

            pub fn script(self) -> &'static Script {
                static SCRIPTS: LazyLock<Vec<Script>> =
                    LazyLock::new(|| vec![$(Script::new(include_str!($file))),*]);
                &SCRIPTS[self as usize]
            }
        }
    };
}

scripts! {
    RenewLease: "lua/renew_lease.lua",
    Force: "lua/force.lua",
    Swap: "lua/swap.lua",
    StoreBans: "lua/store_bans.lua",
    SuppressPublishing: "lua/suppress_publishing.lua",
    TakeEntity: "../entities/take_entity.lua",
    SaveEntity: "../entities/save_entity.lua",
    RemoveEntity: "../entities/remove_entity.lua",
}

impl Lua {
    pub fn call(self, keys: &[impl ToRedisArgs], arguments: impl ToRedisArgs) -> Cmd {
        let hash = self.script().get_hash();
        super::command("EVALSHA", (hash, keys.len(), keys, arguments))
    }

    /// The same command in a form that a full Redis accepts. The words of a second may be appended.
    pub fn force(command: &Cmd) -> Cmd {
        let words = Vec::from_iter(words(command));
        Self::Force.call(&[subject(command)], (words.len(), words))
    }
}
