// The world of views_side.py, on Colyseus with its schema.
// `node world.js serve ENTITIES`, or `node world.js watch PORT ROOMS PLAYERS`.

import { createServer } from "node:http";

const [role, ...sizes] = process.argv.slice(2).map((word) => Number(word) || word);

async function serve(entities) {
  const { Room, Server } = await import("@colyseus/core");
  const { Encoder, schema } = await import("@colyseus/schema");
  const { WebSocketTransport } = await import("@colyseus/ws-transport");
  Encoder.BUFFER_SIZE = 128 * 1024; // as it asks for, with 500 entities
  const Mob = schema({ x: "float32", y: "float32", hp: "uint8", name: "string", kind: "string", angry: "boolean" });
  const State = schema({ mobs: { map: Mob } });

  class World extends Room {
    onCreate() {
      const keys = Array.from({ length: entities }, (_, number) => `${number}`);
      this.state = new State();
      for (const key of keys) {
        const fields = { x: 0, y: 0, hp: 100, name: `mob${key}`, kind: "orc", angry: false };
        this.state.mobs.set(key, Object.assign(new Mob(), fields));
      }
      this.setSimulationInterval(() => this.update(keys), 50); // its patches are sent every 50 ms too
    }

    update(keys) {
      for (let moved = 0; moved < entities / 5; moved++) {
        const other = moved + Math.floor(Math.random() * (entities - moved));
        [keys[moved], keys[other]] = [keys[other], keys[moved]];
        const mob = this.state.mobs.get(keys[moved]);
        mob.x = Math.round(Math.random() * 8000) / 10;
        mob.y = Math.round(Math.random() * 6000) / 10;
      }
    }
  }

  const http = createServer();
  const server = new Server({ transport: new WebSocketTransport({ server: http }), greet: false });
  server.define("world", World);
  await server.listen(0, "127.0.0.1");
  console.log(`Listening on 127.0.0.1:${http.address().port}`);
}

async function watch(port, rooms, players) {
  const { Client } = await import("colyseus.js");
  const client = new Client(`ws://127.0.0.1:${port}`);
  let room;
  for (let number = 0; number < rooms * players; number++) {
    room = await (number % players ? client.joinById(room.roomId) : client.create("world"));
  }
  const hasMoved = () => [...room.state.mobs.values()].some((mob) => mob.x);
  await new Promise((resolve) => room.onStateChange(() => hasMoved() && resolve()));
  console.log("watching");
}

await { serve, watch }[role](...sizes);
