//! The Lua scripts, each of which Redis runs as one atomic step.
//!
//! Redis runs a script with the flag `allow-oom` even when it is full. Established connections can
//! then carry on, and `admission` refuses new ones.
//!
//! The test kit restates their logic in `testing/redis/scripts.rs`, so change the two together.

use std::sync::LazyLock;

use redis::{Cmd, Script};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Lua {
    RenewLease,
    ExtendLease,
    CountWrite,
    ProbeMemory,
    LoadPins,
    RestoreDenials,
    SwapSeat,
    StorePin,
    TakeEntity,
    SaveEntity,
    RemoveEntity,
    SuppressPublishing,
}

impl Lua {
    /// Each new connection loads these.
    pub const ALL: [Self; 12] = [
        Self::RenewLease,
        Self::ExtendLease,
        Self::CountWrite,
        Self::ProbeMemory,
        Self::LoadPins,
        Self::RestoreDenials,
        Self::SwapSeat,
        Self::StorePin,
        Self::TakeEntity,
        Self::SaveEntity,
        Self::RemoveEntity,
        Self::SuppressPublishing,
    ];

    fn source(self) -> &'static str {
        match self {
            Self::RenewLease => include_str!("renew_lease.lua"),
            Self::ExtendLease => include_str!("extend_lease.lua"),
            Self::CountWrite => include_str!("count_write.lua"),
            Self::ProbeMemory => include_str!("probe_memory.lua"),
            Self::LoadPins => include_str!("load_pins.lua"),
            Self::RestoreDenials => include_str!("restore_denials.lua"),
            Self::SwapSeat => include_str!("swap_seat.lua"),
            Self::StorePin => include_str!("store_pin.lua"),
            Self::TakeEntity => include_str!("../entities/take_entity.lua"),
            Self::SaveEntity => include_str!("../entities/save_entity.lua"),
            Self::RemoveEntity => include_str!("../entities/remove_entity.lua"),
            Self::SuppressPublishing => include_str!("suppress_publishing.lua"),
        }
    }

    pub fn script(self) -> &'static Script {
        static SCRIPTS: LazyLock<[Script; Lua::ALL.len()]> =
            LazyLock::new(|| Lua::ALL.map(|lua| Script::new(lua.source())));
        &SCRIPTS[self as usize]
    }

    /// Begins a call of this script. The caller appends the arguments.
    pub fn with_keys(self, keys: &[String]) -> Cmd {
        let mut call = redis::cmd("EVALSHA");
        call.arg(self.script().get_hash()).arg(keys.len()).arg(keys);
        call
    }
}
