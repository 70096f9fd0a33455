import { expect, test } from 'vitest'
import { DepartureLog } from '../../src/observe/departure-log.ts'
import { numbers, recorder } from '../support/basics.ts'

test('a member that leaves again and again is named once, and crowds out no other', () => {
  const logger = recorder()
  const departures = new DepartureLog(logger)
  for (const name of [...numbers(60).fill('game-1'), 'game-2']) departures.add('fleet', name, 'goodbye', false)
  departures.close()
  expect(logger.lines).toEqual([expect.stringMatching(/last minute: game-1, game-2 said goodbye$/)])
})
