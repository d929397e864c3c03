//! Multiplayer rooms, from the lobby to the results.

mod command;
mod limits;
mod refusal;
mod room;
mod types;

#[cfg(test)]
mod tests;
