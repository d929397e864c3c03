// Presence, spectating and a match under the official client, each with a displacement midway.
// Whoever looks on speaks the other protocol.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { PROTOCOLS, login } from "./helpers/device.js";
import {
  PlayState,
  RoomState,
  Status,
  UserState,
  finishMatch,
  gather,
  startMatch,
  values,
} from "./helpers/osu.js";
import { startServer } from "./helpers/server.js";

for (const protocol of PROTOCOLS) {
  const other = PROTOCOLS.find((it) => it !== protocol);
  const [ours, theirs] = [values(protocol), values(other)];

  describe(`the hubs in ${protocol}`, () => {
    test("presence passes from the displaced device to the new one", async (t) => {
      const server = await startServer(t);
      const desktop = await login(t, server, 13, { protocol });
      await desktop.metadata.invoke("UpdateStatus", Status.Online);
      await desktop.metadata.invoke("UpdateActivity", ours.inLobby("on the desktop"));
      const { metadata: watcher } = await login(t, server, 14, { protocol: other });
      await watcher.invoke("BeginWatchingUserPresence");

      const laptop = await login(t, server, 13, { protocol });
      await laptop.metadata.invoke("UpdateStatus", Status.DoNotDisturb);
      await assert.rejects(desktop.metadata.invoke("UpdateStatus", Status.Offline));
      await desktop.stop();
      await server.metricReaches("oneseat_sockets", 6);
      await laptop.metadata.invoke("UpdateActivity", ours.inLobby("on the laptop"));

      const last = theirs.presence(Status.DoNotDisturb, theirs.inLobby("on the laptop"));
      await watcher.next("UserPresenceUpdated", 13, last);
      assert.deepEqual(watcher.received("UserPresenceUpdated"), [
        [13, theirs.presence(Status.Online, theirs.inLobby("on the desktop"))],
        [13, null],
        [13, theirs.presence(Status.DoNotDisturb)],
        [13, last],
      ]);
    });

    test("a play reaches its watcher whole and in order", async (t) => {
      const server = await startServer(t);
      const { spectator: player } = await login(t, server, 13, { protocol });
      const { spectator: watcher } = await login(t, server, 14, { protocol: other });
      await watcher.invoke("StartWatchingUser", 13);
      await player.next("UserStartedWatching", [ours.watcher(14)]);

      const times = Array.from({ length: 50 }, (_, index) => index * 200.5);
      await player.invoke("BeginPlaySessionV2", 1, ours.play());
      for (const time of times) await player.send("SendFrameDataV2", 1, ours.frames(time));
      await player.invoke("EndPlaySessionV2", 1, PlayState.Passed);

      await watcher.next("UserBeganPlaying", 13, theirs.play());
      await watcher.next("UserFinishedPlaying", 13, theirs.play(PlayState.Passed));
      const bundles = watcher.received("UserSentFrames");
      assert.deepEqual(
        bundles.map(([, bundle]) => theirs.timeOf(bundle)),
        times,
      );
    });

    test("a displaced player's play ends before the new device's begins", async (t) => {
      const server = await startServer(t);
      const desktop = await login(t, server, 13, { protocol });
      await desktop.spectator.invoke("BeginPlaySessionV2", 1, ours.play());
      const { spectator: watcher } = await login(t, server, 14, { protocol: other });
      await watcher.invoke("StartWatchingUser", 13);
      await desktop.spectator.invoke("SendFrameDataV2", 1, ours.frames(100));

      const laptop = await login(t, server, 13, { protocol });
      await assert.rejects(desktop.spectator.invoke("SendFrameDataV2", 1, ours.frames(200)));
      await laptop.spectator.next("UserStartedWatching", [ours.watcher(14)]);
      await laptop.spectator.invoke("BeginPlaySessionV2", 2, ours.play());
      await desktop.stop();
      await server.metricReaches("oneseat_sockets", 6);
      await laptop.spectator.invoke("SendFrameDataV2", 2, ours.frames(300));
      await laptop.spectator.invoke("EndPlaySessionV2", 2, PlayState.Passed);

      await watcher.next("UserFinishedPlaying", 13, theirs.play(PlayState.Passed));
      const seen = watcher.events.all.map(({ target, args: [, value] }) => [
        target,
        target === "UserSentFrames" ? theirs.timeOf(value) : value,
      ]);
      assert.deepEqual(seen, [
        ["UserBeganPlaying", theirs.play()],
        ["UserSentFrames", 100],
        ["UserFinishedPlaying", theirs.play(PlayState.Quit)],
        ["UserBeganPlaying", theirs.play()],
        ["UserSentFrames", 300],
        ["UserFinishedPlaying", theirs.play(PlayState.Passed)],
      ]);
    });

    test("a match of four outlives a host who is displaced in the middle of play", async (t) => {
      const server = await startServer(t);
      const host = await login(t, server, 1, { protocol });
      const guests = [
        await login(t, server, 2, { protocol }),
        await login(t, server, 3, { protocol }),
        await login(t, server, 4, { protocol: other }),
      ];
      const room = await gather(host, ...guests);
      await startMatch(host, ...guests);

      const laptop = await login(t, server, 1, { protocol });
      await host.everyHubGets("DisconnectRequested");
      assert.deepEqual(ours.readRoom(await laptop.multiplayer.invoke("JoinRoom", room)), {
        id: room,
        state: RoomState.Playing,
        members: [2, 3, 4, 1],
        host: 2,
      });
      await assert.rejects(host.multiplayer.invoke("AbortMatch"));
      await host.stop();
      await server.metricReaches("oneseat_sockets", 12);
      await finishMatch(...guests);

      for (const { multiplayer, user, protocol } of guests) {
        const left = multiplayer.received("UserLeft").flat().map(values(protocol).memberId);
        assert.deepEqual(left, [1]);
        assert.deepEqual(multiplayer.received("HostChanged"), [[2]]);
        assert.deepEqual(multiplayer.received("RoomStateChanged").flat(), [
          RoomState.WaitingForLoad,
          RoomState.Playing,
          RoomState.Open,
        ]);
        await multiplayer.next("UserStateChanged", user, UserState.Results);
      }
      await laptop.multiplayer.next("ResultsReady");
      assert.deepEqual(host.multiplayer.received("ResultsReady"), []);

      for (const { multiplayer } of [...guests, laptop]) await multiplayer.invoke("LeaveRoom");
      await server.metricReaches("oneseat_rooms", 0);
    });
  });
}
