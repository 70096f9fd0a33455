import { expect, test } from 'vitest'
import { Tracker } from '../../src/protocol/tracking/tracker.ts'
import { scenarios } from '../scenarios/tracker.json'

test.each(scenarios)('$name', ({ steps, until, events, members }) => {
  const seen = []
  let now = 0
  const note = (what) => (id) => seen.push(`${now} ${what} ${id}`)
  const tracker = new Tracker(
    {
      gap: ({ reason, origin }) => note(reason)(origin),
      duplicate: note('duplicate'),
      join: note('join'),
      leave: note('leave'),
    },
    { serverId: 'me', run: '00', since: 0 },
  )
  for (; now <= until; now += 10) {
    for (const { hear } of steps.filter(({ at }) => at === now))
      if (!tracker.hear({ payload: '', ...hear }, { run: hear.run, sequence: hear.number }, now))
        note('drop')(hear.origin)
    if (now % 500 === 0) tracker.check(now)
  }
  expect({ events: seen, members: tracker.members() }).toEqual({ events, members })
})
