import { count, duration, printable } from '../../base/text.ts'
import type { DeafMembers, GapCount, Occurrences, Status } from '../report.ts'
import { byId, html, keyed } from './dom.ts'
import { fill } from './redraw.ts'

const GAPS: Record<GapCount['cause'], string> = {
  'unknown-session': 'a member could not resume, as the relay had restarted or it was away too long',
  'fell-behind': 'a member could not resume, as the relay had dropped what it missed',
  broker: 'the relay connected to the broker, and had not heard it before that',
  outbox: 'the outbox was down or had lost rows, or another relay had been reading it',
  'outbox-row': 'a row in the outbox asked for one, as after an install, a cascade or a large join',
  triggers: 'triggers had been missing or broken, or were made anew',
  requested: 'a member asked for one, as publish --all and announceAll() do',
  'state-file': 'the relay started from a state file that was older than another relay’s run',
  silent: 'a member vanished, and may have left changes unannounced',
  missed: "some of a member's messages were lost",
  restarted: 'a member restarted without a goodbye',
  'mid-sequence': "a member's first messages were not heard",
  reconnected: 'a connection was lost',
  announced: 'a relay announced that it had missed something',
}

const DEAFNESS: Record<DeafMembers['cause'], string> = {
  outbox: 'the outbox is behind or down',
  triggers: 'triggers are missing or broken',
  standby: 'another relay reads the outbox, with no broker between',
  broker: 'the broker is down',
  stopping: 'the relay is stopping',
  other: 'another relay cannot hear something',
}

function item(className: string, amount: string, text: string, aside: string): HTMLElement {
  const parts = [html('b', '', amount), ` ${printable(text)} `, html('span', 'dim', printable(aside))]
  return keyed(text, html('li', className, ...parts))
}

function lastOf({ msAgo, latest }: Occurrences): string {
  return `last ${duration(msAgo)} ago${latest.length > 0 ? `: ${latest.join(', ')}` : ''}`
}

/** Who cannot hear now, who had to re-read, and who carried on with nothing lost. */
export function drawRecovery({ deaf, gaps, resumes }: Status): void {
  const items = [
    ...deaf.map(({ channel, cause, types, ms, members }) => {
      const what = `on ${channel}${types.length > 0 ? `, to ${types.join(', ')}` : ''}: ${DEAFNESS[cause]}`
      return item('fault', count(members, 'deaf member'), what, `for ${duration(ms)}`)
    }),
    ...gaps.map((gap) => item('note', count(gap.count, 'gap'), `because ${GAPS[gap.cause]}`, lastOf(gap))),
    ...resumes.map((each) =>
      item('clear', count(each.count, 'resume'), `in ${each.section}, with nothing missed`, lastOf(each)),
    ),
  ]
  fill(byId('recovery'), items.length > 0 ? items : [html('li', 'clear', 'None.')])
}
