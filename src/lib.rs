//! An actor-based SignalR hub server that keeps one client instance per user.
