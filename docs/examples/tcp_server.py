"""The timer alone, in a plain asyncio server. Run it, `telnet 127.0.0.1 7000`, and type: dig"""

import asyncio
import sys

from jobserver import JobTimer

IDLE_SECONDS = 60


async def serve_player(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    def say(text: str) -> None:
        if not writer.is_closing():
            writer.write(f"{text}\r\n".encode())

    timer = JobTimer.instance().child()  # this player's jobs, and keys
    idle = timer.after(IDLE_SECONDS, writer.close)
    try:
        while (line := await reader.readline()) and idle.active:
            idle.reschedule(IDLE_SECONDS)
            if line.strip() != b"dig":
                say("Type dig.")
            elif wait := timer.remaining("dig"):
                say(f"Still digging, for {max(wait, 0.1):.1f} s.")
            else:
                say("You dig.")
                timer.after(1, say, "You find gold.", key="dig")
    except ConnectionError:
        pass
    finally:
        timer.close()  # nothing fires for a player who has gone
        writer.close()


async def main(port: int) -> None:
    server = await asyncio.start_server(serve_player, "127.0.0.1", port)
    print("telnet 127.0.0.1", server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 7000))
