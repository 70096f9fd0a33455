import { expect, test } from 'vitest'
import { coinGame } from '../support/coin-game.ts'
import { itemGame } from '../support/item-game.ts'
import { simulate, simulateLeases, simulateLinks } from '../support/simulation.ts'

test('no entry ends stale once faults heal, in histories where the plain recipe does', async () => {
  const totals = await simulate(1, 20_000)
  expect(totals.staleSeeds).toEqual([])
  expect(totals.held).toBeGreaterThan(2000)
  expect(totals.restarts).toBeGreaterThan(100)
  expect(totals.plainStaleHistories).toBeGreaterThan(totals.histories / 2)
}, 180_000)

test('on the link, each message is handled once and in order, or is covered by a gap', async () => {
  const totals = await simulateLinks(1, 24_000)
  expect(totals.faults).toEqual([])
  expect([totals.harmless > 5, totals.gaps > 100, totals.messages > 30_000]).toEqual([true, true, true])
}, 180_000)

test('leases never have two owners that can save, undo no save, and lose nothing unless a process died or froze', async () => {
  const totals = await simulateLeases(itemGame, 75, 30)
  expect(totals.faults).toEqual([])
  expect([...totals.drawn]).toEqual(expect.arrayContaining(['cut', 'twins', 'stall', 'slow-pools', 'kill', 'freeze']))
  expect(totals.switches).toBeGreaterThan(1500)
  expect(totals.items).toBeGreaterThan(2000)
  expect(totals.lost).toBeGreaterThan(0)
}, 180_000)

test('the coins that are stored or in the post are always those that were bought', async () => {
  const totals = await simulateLeases(coinGame, 206, 15)
  expect(totals.faults).toEqual([])
  expect([...totals.drawn]).toEqual(expect.arrayContaining(['kill', 'freeze', 'lost-commits', 'relay-kill', 'twins']))
  expect(totals.payments).toBeGreaterThan(1000)
  expect(totals.purchases).toBeGreaterThan(500)
  expect(totals.edits).toBeGreaterThan(10)
  expect(totals.lost).toBeGreaterThan(0)
}, 180_000)
