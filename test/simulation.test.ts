import { expect, test } from 'vitest'
import { simulate } from './support/simulation.ts'

test('no entry ends stale once faults heal, in histories where the plain recipe does', async () => {
  const totals = await simulate(1, 20_000)
  expect(totals.staleSeeds).toEqual([])
  expect(totals.held).toBeGreaterThan(2000)
  expect(totals.restarts).toBeGreaterThan(100)
  expect(totals.plainStaleHistories).toBeGreaterThan(totals.histories / 2)
}, 180_000)
