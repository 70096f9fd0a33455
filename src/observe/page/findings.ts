import type { Finding } from '../../base/finding.ts'
import { count, printable } from '../../base/text.ts'
import { type FindingGroup, groupFindings, likenessOf, titleOf } from '../finding-groups.ts'
import type { Status } from '../report.ts'
import { byId, folded, html, keyed, setText } from './dom.ts'
import { fill, holdsReader } from './redraw.ts'

function told({ cause, fix }: Finding): HTMLElement[] {
  return [html('p', '', printable(cause)), html('p', 'dim', printable(fix))]
}

const title = ({ id }: Finding, text: string): HTMLElement => keyed(id, html('code', '', printable(text)))

function item({ first, alike }: FindingGroup): HTMLElement {
  const whole = html('li', first.level, title(first, first.id), ...told(first))
  if (alike.length === 0) return keyed(first.id, whole)
  const others = alike.map((each) => folded(each.id, title(each, titleOf(each)), ...told(each)))
  whole.append(folded('more', `${alike.length} more like it`, html('div', 'alike', ...others)))
  return keyed(likenessOf(first), whole)
}

/** So that a finding which the reader has opened does not change places with the first of its group. */
function asShown(list: HTMLElement, findings: Finding[]): Finding[] {
  const places = new Map(Array.from(list.querySelectorAll('code'), ({ dataset }, place) => [dataset.key, place]))
  const placeOf = ({ id }: Finding): number => places.get(id) ?? places.size
  return findings.toSorted((a, b) => placeOf(a) - placeOf(b))
}

export function drawFindings({ findings }: Status): void {
  const list = byId('findings')
  const faults = findings.filter(({ level }) => level === 'fault').length
  setText('finding-counts', `${count(faults, 'fault')}, ${count(findings.length - faults, 'note')}`)
  setText('faults', faults > 0 ? count(faults, 'fault') : '')
  const clear = faults > 0 ? [] : [html('li', 'clear', findings.length > 0 ? 'No fault.' : 'Nothing found.')]
  fill(list, [...clear, ...groupFindings(holdsReader(list) ? asShown(list, findings) : findings).map(item)])
}
