// Written from the server's Rust types. Do not edit.

export type Sight = { seconds: number, scores: { [key in string]: number }, miners: { [key in string]: [number, number] }, gems: { [key in number]: [number, number] }, };

export type Hubs = {
  "lanterns": {
    methods: {
      "Play": { args: []; result: null };
      "Watch": { args: []; result: null };
      "Steer": { args: [number, number, number]; result: null };
    };
    streams: {
    };
    events: {
      "Lost": [];
    };
    views: {
      "cave": Sight;
    };
  };
};
