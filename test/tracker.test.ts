import { expect, test } from 'vitest'
import { Tracker } from '../src/bus/tracker.ts'
import { scenarios } from './scenarios/tracker.json'

test.each(scenarios)('$name', ({ sharesId = false, steps, until, events, members }) => {
  const seen = []
  let now = 0
  const note = (what) => (id) => seen.push(`${now} ${what} ${id}`)
  const tracker = new Tracker({ serverId: 'me', instance: '00', sharesId: () => sharesId }, 0, {
    gap: ({ reason, origin }) => note(reason)(origin),
    duplicate: note('duplicate'),
    join: note('join'),
    leave: note('leave'),
  })
  for (; now <= until; now += 10) {
    for (const { hear, roster } of steps.filter(({ at }) => at === now)) {
      if (roster) tracker.hearRoster(roster, now)
      else if (!hear) tracker.loseRoster(now)
      else if (!tracker.hear({ payload: '', ...hear }, { instance: hear.run, sequence: hear.number }, now))
        note('drop')(hear.origin)
    }
    if (now % 500 === 0) tracker.check(now)
  }
  expect({ events: seen, members: tracker.members() }).toEqual({ events, members })
})
