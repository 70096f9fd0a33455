// Part of a fleet, each server with a directory. Every process follows the same schedule, by the machine's clock.
import { setTimeout as sleep } from 'node:timers/promises'
import { MessageBus, PlayerDirectory, relayLink } from 'craftbus'
import { CHANNEL, machineMs, QUIET, serve, until } from './measure.ts'

/** From the old server's hearing of a move until it sees the quit. */
const OVERLAP_MS = 50

const directories = new Map()
const removers = new Map()
let fleet
let seenAt
let moves = 0

const playerOf = (number) => ({
  uuid: `069a79f4-44e9-4726-a5be-${String(number).padStart(12, '0')}`,
  name: `player${number}`,
})

/** Players take turns to move on by 101 servers, which takes them to another process. */
function arrive(player, visit) {
  const id = (player + 101 * visit) % fleet.servers
  const directory = directories.get(id)
  if (directory) removers.set(`m${id} player${player}`, directory.add(playerOf(player)))
}

function quit(where) {
  removers.get(where)()
  removers.delete(where)
}

serve({
  /** All at once, with their players already online. Resolves once each lists the whole fleet's. */
  async start(url, size, first, count) {
    fleet = size
    const buses = Array.from({ length: count }, (_, at) => {
      const bus = new MessageBus(relayLink(url, { token: 'fleet' }), CHANNEL, `m${first + at}`, { logger: QUIET })
      const directory = new PlayerDirectory(bus).on('move', ({ name, from }) => {
        if (from === bus.serverId) setTimeout(quit, OVERLAP_MS, `${from} ${name}`)
        seenAt.set(name, machineMs())
        moves++
      })
      directories.set(first + at, directory)
      return bus
    })
    for (let player = 0; player < size.players; player++) arrive(player, 0)
    await Promise.all(buses.map((bus) => bus.register()))
    await until('every directory to fill', () =>
      [...directories.values()].every((each) => each.count() === size.players),
    )
  },
  /** Returns, for each switch, how long it took to show at the last of these servers. */
  async play(startsAt, first, count, everyMs) {
    seenAt = new Map()
    moves = 0
    const switches = Array.from({ length: count }, (_, at) => ({
      player: (first + at) % fleet.players,
      visit: 1 + Math.floor((first + at) / fleet.players),
      due: startsAt + at * everyMs,
    }))
    const cpu = process.cpuUsage()
    for (const { player, visit, due } of switches) {
      await sleep(Math.max(0, due - machineMs()))
      arrive(player, visit)
    }
    await until('one move for each switch', () => moves === count * directories.size)
    await sleep(2 * OVERLAP_MS)
    const { user, system } = process.cpuUsage(cpu)
    return { micros: user + system, delays: switches.map(({ player, due }) => seenAt.get(playerOf(player).name) - due) }
  },
})
