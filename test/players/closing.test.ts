import { expect, test } from 'vitest'
import { PlayerDirectory } from '../../src/index.ts'
import { PLAYERS } from '../../src/players/notes.ts'
import { MemoryNetwork } from '../../src/testing/index.ts'
import { member } from '../support/basics.ts'
import { withVirtualClock } from '../support/virtual-clock.ts'

test('a directory that a listener closes asks for no more lists', () =>
  withVirtualClock(1, async (pass) => {
    const network = new MemoryNetwork()
    const [hub, restarts, silent] = await Promise.all(
      ['hub', 'restarts', 'silent'].map(async (id) => (await member(network.service(id), id)).bus),
    )
    await pass(1000)
    const players = new PlayerDirectory(hub)
    const left = []
    players.add({ uuid: 'uuid', name: 'Alex' })
    // Dropping the copy of the old run moves Alex back here, in the middle of mending.
    players.on('move', ({ name, from }) => from === 'restarts' && left.push(name) && players.close())
    const asked = []
    silent.subscribe(PLAYERS, ({ payload }) => asked.push(JSON.parse(payload).op))
    const say = (bus, note) => bus.publish(PLAYERS, JSON.stringify(note))
    say(restarts, { op: 'change', run: 'old', version: 1, rows: [['uuid', 'Alex', 5, 0]] })
    say(restarts, { op: 'state', run: 'new', version: 0 })
    say(silent, { op: 'state', run: 'ahead', version: 5 })
    await pass(1000)
    expect([left, asked.splice(0).includes('want')]).toEqual([['Alex'], true])
    await pass(10_000)
    expect(asked).toEqual([])
    await Promise.all([...[hub, restarts, silent].map((bus) => bus.unregister()), pass(1000)])
  }))
