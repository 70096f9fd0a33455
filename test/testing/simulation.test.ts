import { expect, test } from 'vitest'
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

test('leases never have two owners that can save, undo no save, and lose nothing to the relay alone', async () => {
  const totals = await simulateLeases(1, 40)
  expect(totals.faults).toEqual([])
  expect([totals.lossless > 5, totals.switches > 2000, totals.saves > 1500, totals.lost > 0]).toEqual(
    Array(4).fill(true),
  )
}, 180_000)
