import type { Finding } from '../../base/finding.ts'
import { count, printable } from '../../base/text.ts'
import { type FindingGroup, groupFindings } from '../finding-groups.ts'
import type { Status } from '../report.ts'
import { byId, fill, folded, html, setText } from './dom.ts'

function told({ cause, fix }: Finding): HTMLElement[] {
  return [html('p', '', printable(cause)), html('p', 'dim', printable(fix))]
}

const titleOf = ({ id }: Finding): HTMLElement => html('code', '', printable(id))

function item({ first, alike }: FindingGroup): HTMLElement {
  const others = html('div', 'alike', ...alike.map((each) => folded(each.id, titleOf(each), ...told(each))))
  const more = alike.length > 0 ? [folded(`like ${first.id}`, `${alike.length} more like it`, others)] : []
  return html('li', first.level, titleOf(first), ...told(first), ...more)
}

export function drawFindings({ findings }: Status): void {
  const faults = findings.filter(({ level }) => level === 'fault').length
  setText('finding-counts', `${count(faults, 'fault')}, ${count(findings.length - faults, 'note')}`)
  setText('faults', faults > 0 ? count(faults, 'fault') : '')
  const clear = faults > 0 ? [] : [html('li', 'clear', findings.length > 0 ? 'No fault.' : 'Nothing found.')]
  fill(byId('findings'), [...clear, ...groupFindings(findings).map(item)])
}
