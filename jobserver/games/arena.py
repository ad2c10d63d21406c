"""A small brawl to play over telnet, and to copy: `/match`, or `/join arena:pit`.

Every timer has an owner, so nothing needs tidying by hand:

    room.timer             the countdown between matches
      match                pausing it pauses the game; clearing it ends the game
        fighter.timer      cooldown, poison, rage and respawn; cleared at death, closed on leaving
"""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass

from jobserver.rooms import Room, Session
from jobserver.timer import FrameLoop, Timer

HEALTH, HIT, POISON, BITE = 30, 5, 2, 12
MATCH_SECONDS, RESPAWN_SECONDS = 90, 5
LAIR, OGRE_SPEED, KNOCKBACK = 12.0, 2.0, 2.0  # in steps


def seconds(wait: float) -> str:
    return f"{max(wait, 0.1):.1f} s"  # never "0.0 s", while there is still a wait


@dataclass(eq=False)
class Fighter:
    timer: Timer
    session: Session | None = None  # the ogre has none
    health: int = HEALTH
    score: int = 0

    @property
    def name(self) -> str:
        return self.session.name if self.session else "Ogre"


class Arena(Room):
    max_sessions = 8
    quick_match = True
    help = (
        "hit [NAME]          5 damage and a push back, every 1.5 s; with no name, at Ogre\n"
        "poison [NAME]       2 damage a second for 5 s, every 8 s\n"
        "rage                double hits for 6 s, for 3 health; again to refresh it\n"
        "look, pause, resume; anything else is chat. A kill scores a point."
    )

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.match = self.timer.child()
        self.players: dict[Session, Fighter] = {}
        self.ogre = Fighter(self.match.child())
        self.distance = LAIR
        self.timer.script(self.countdown())

    def on_join(self, session: Session) -> None:
        self.players[session] = Fighter(self.match.child(), session)
        self.broadcast(f"* {session.name} enters the arena.", skip=session)
        self.explain(session)

    def on_connection_lost(self, session: Session) -> None:
        self.broadcast(f"* {session.name} has lost the connection.", skip=session)

    def on_connection_restored(self, session: Session, fresh: bool) -> None:
        self.broadcast(f"* {session.name} is connected again.", skip=session)
        if fresh:
            self.look(session)

    def on_leave(self, session: Session, reason: str) -> None:
        self.players.pop(session).timer.close()
        self.broadcast(f"* {session.name} leaves the arena.")

    def on_message(self, session: Session, text: str) -> None:
        me = self.players[session]
        match text.casefold().removeprefix("/").split():
            case ["help"]:
                self.explain(session)
            case ["look"]:
                self.look(session)
            case ["hit" | "poison" | "rage" | "pause" | "resume", *_] if not self.match.remaining("end"):
                session.send("* Wait for the match to start.")
            case ["pause"]:
                self.match.pause()
                self.broadcast(f"* {me.name} pauses the match. Type resume to go on.")
            case ["resume"]:
                self.match.resume()
                self.broadcast(f"* {me.name} resumes the match.")
            case ["hit" | "poison" | "rage", *_] if self.match.paused:
                session.send("* The match is paused. Type resume to go on.")
            case ["hit" | "poison" | "rage", *_] if me.health <= 0:
                session.send(f"* You are down for {seconds(me.timer.remaining('respawn'))} more.")
            case ["hit" | "poison" as move, *name] if len(name) <= 1:
                self.attack(session, move, "".join(name))
            case ["rage"] if me.health <= 3:
                session.send("* You are too weak to rage.")
            case ["rage"]:
                me.health -= 3
                me.timer.after(6, session.send, "* Your rage fades.", key="rage")  # replaces the last one
                self.broadcast(f"* {me.name} rages ({me.health} left).")
            case _:
                self.broadcast(text, sender=session)

    def countdown(self) -> Generator[float, None, None]:
        for left, wait in ((5, 2), (3, 1), (2, 1), (1, 1)):
            self.broadcast(f"* The match starts in {left}.")
            yield wait
        for fighter in (self.ogre, *self.players.values()):
            fighter.score = 0
            fighter.health = HEALTH
        self.distance = LAIR
        self.match.after(MATCH_SECONDS - 10, self.broadcast, "* Ten seconds left!")
        self.match.after(MATCH_SECONDS, self.end_match, key="end")
        FrameLoop(self.match, fps=4, update=self.move_ogre)
        self.broadcast(f"* Fight! Ogre is {LAIR:.0f} steps away, and coming. Type hit.")

    def end_match(self) -> None:
        self.match.clear()
        ranking = sorted((*self.players.values(), self.ogre), key=lambda fighter: -fighter.score)
        self.broadcast("* Time! Scores: " + ", ".join(f"{f.name} {f.score}" for f in ranking))
        self.timer.after(5, self.timer.script, self.countdown())

    def attack(self, session: Session, move: str, name: str) -> None:
        me = self.players[session]
        others = {f.name.casefold(): f for f in self.players.values() if f is not me}
        target = ({"": self.ogre, "ogre": self.ogre} | others).get(name)
        if wait := me.timer.remaining(move):
            session.send(f"* Not yet: {move} is ready in {seconds(wait)}.")
        elif target is None or target.health <= 0:
            session.send(f"* There is no {name or 'Ogre'} standing to {move}. Type look.")
        elif move == "poison":
            me.timer.after(8, key="poison")  # no function: a cooldown
            target.timer.every(1, self.hurt, target, POISON, me, "'s poison burns", times=5, key="poisoned")
            self.broadcast(f"* {me.name} poisons {target.name}.")
        else:
            me.timer.after(1.5, key="hit")
            if target is self.ogre:
                self.distance = min(self.distance + KNOCKBACK, LAIR)
            self.hurt(target, HIT * 2 if me.timer.remaining("rage") else HIT, me, " hits")

    def hurt(self, target: Fighter, damage: int, attacker: Fighter, verb: str) -> None:
        target.health = max(target.health - damage, 0)
        self.broadcast(f"* {attacker.name}{verb} {target.name} for {damage} ({target.health} left).")
        if target.health == 0:
            attacker.score += 1
            target.timer.clear()  # poison, rage and cooldowns die with their owner
            target.timer.after(RESPAWN_SECONDS, self.respawn, target, key="respawn")
            self.broadcast(f"* {attacker.name} scores: {target.name} is down!")

    def respawn(self, fighter: Fighter) -> None:
        fighter.health = HEALTH
        if fighter is self.ogre:
            fighter.health += 10 * sum(player.score for player in self.players.values())
            self.distance = LAIR
        self.broadcast(f"* {fighter.name} is back, with {fighter.health} health.")

    def move_ogre(self, dt: float) -> None:
        standing = [player for player in self.players.values() if player.health > 0]
        if self.ogre.health <= 0 or not standing:
            return
        before, self.distance = self.distance, self.distance - OGRE_SPEED * dt
        if self.distance <= 0:
            self.distance = LAIR / 2
            self.hurt(max(standing, key=lambda player: player.health), BITE, self.ogre, " bites")
        elif self.distance <= 3 < before:
            self.broadcast("* Ogre is 3 steps away! Hit it to push it back.")

    def explain(self, session: Session) -> None:
        for line in self.help.splitlines():
            session.send(f"* {line}")

    def look(self, session: Session) -> None:
        for fighter in (*self.players.values(), self.ogre):
            session.send(f"* {fighter.name}: {fighter.health} health, score {fighter.score}")
        ogre = f"{max(self.distance, 1):.0f} steps away" if self.ogre.health else "down"
        left = self.match.remaining("end")
        clock = f"has {max(left, 1):.0f} s left" if left else "has not started"
        session.send(f"* Ogre is {ogre}, and the match {clock}.")
