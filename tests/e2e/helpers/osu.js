// Sample values of osu!'s types, and the steps of a match.
//
// A record is an object in JSON and an array in MessagePack. Mods here have no settings, since
// the game writes those in a way that a general MessagePack codec cannot.

export const Status = { Offline: 0, DoNotDisturb: 1, Online: 2 };
export const PlayState = { Playing: 1, Passed: 3, Quit: 5 };
export const RoomState = { Open: 0, WaitingForLoad: 1, Playing: 2 };
export const UserState = {
  Idle: 0,
  Ready: 1,
  WaitingForLoad: 2,
  Loaded: 3,
  ReadyForGameplay: 4,
  Playing: 5,
  FinishedPlay: 6,
  Results: 7,
};
const HEAD_TO_HEAD = 1;
const LOCALLY_AVAILABLE = 4;
const BEATMAP = 75;

/** Builds and reads values as they travel in `protocol`. */
export function values(protocol) {
  const json = protocol === "json";
  const record = (fields) => (json ? fields : Object.values(fields));
  const union = (type, tag, fields) => (json ? { type, ...fields } : [tag, record(fields)]);
  const field = (value, name, index) => value[json ? name : index];
  const hidden = record({ acronym: "HD", settings: json ? {} : [] });

  return {
    inLobby: (roomName) => union("InLobby", 22, { roomId: 7, roomName }),
    presence: (status, activity = null) => record({ activity, status }),
    watcher: (user) => record({ onlineId: user, username: `user${user}` }),

    play: (state = PlayState.Playing) =>
      record({ beatmapId: BEATMAP, rulesetId: 0, mods: [hidden], state, maximumStatistics: {} }),

    /** A bundle whose one frame is at `time`. */
    frames: (time) =>
      record({
        header: record({
          totalScore: 1000,
          accuracy: 0.5,
          combo: 3,
          maxCombo: 4,
          statistics: {},
          scoreProcessorStatistics: record({}),
          receivedTime: json ? "2025-01-01T00:00:00+00:00" : [new Date("2025-01-01"), 0],
          mods: [hidden],
        }),
        frames: [record({ time, mouseX: 256.5, mouseY: 192, buttonState: 1 })],
      }),
    timeOf: (bundle) => field(field(bundle, "frames", 1)[0], "time", 0),

    newRoom: (name = "Friday lobby") =>
      record({
        roomId: 0,
        state: RoomState.Open,
        settings: record({ name, playlistItemId: 0, password: "", matchType: HEAD_TO_HEAD }),
        users: [],
        host: null,
        matchState: null,
        playlist: [
          record({ id: 0, ownerId: 0, beatmapId: BEATMAP, beatmapChecksum: "a5b99395", rulesetId: 0 }),
        ],
      }),
    hasBeatmap: record({ state: LOCALLY_AVAILABLE, downloadProgress: null }),
    memberId: (member) => field(member, "userId", 0),
    readRoom: (room) => ({
      id: field(room, "roomId", 0),
      state: field(room, "state", 1),
      members: field(room, "users", 3).map((member) => field(member, "userId", 0)),
      host: field(field(room, "host", 4), "userId", 0),
    }),
  };
}

/** The first device creates a room and the others join it, in order. Gives the room's id. */
export async function gather(host, ...guests) {
  const { newRoom, readRoom } = values(host.protocol);
  const { id } = readRoom(await host.multiplayer.invoke("CreateRoom", newRoom()));
  for (const guest of guests) await guest.multiplayer.invoke("JoinRoom", id);
  return id;
}

/** Takes a room's members, the host first, from the lobby into play. */
export async function startMatch(...players) {
  for (const { multiplayer, protocol } of players) {
    await multiplayer.invoke("ChangeBeatmapAvailability", values(protocol).hasBeatmap);
    await multiplayer.invoke("ChangeState", UserState.Ready);
  }
  await players[0].multiplayer.invoke("StartMatch");
  for (const { multiplayer } of players) {
    await multiplayer.next("LoadRequested");
    await multiplayer.invoke("ChangeState", UserState.Loaded);
    await multiplayer.invoke("ChangeState", UserState.ReadyForGameplay);
  }
  for (const { multiplayer } of players) await multiplayer.next("GameplayStarted");
}

/** Takes everyone who is still playing to the results. */
export async function finishMatch(...players) {
  for (const { multiplayer } of players) await multiplayer.invoke("ChangeState", UserState.FinishedPlay);
  for (const { multiplayer } of players) await multiplayer.next("ResultsReady");
}
