//! The multiplayer hub's tests, and what they share.

mod faults;
mod fixtures;
mod mirror;
mod moves;
mod random;
mod ranked;
mod rules;
mod story;
mod table;
mod tournament;
mod website;
