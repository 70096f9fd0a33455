import { count, printable } from '../../base/text.ts'
import { type FindingGroup, groupFindings } from '../finding-groups.ts'
import type { Status } from '../report.ts'
import { byId, fill, html, setText } from './dom.ts'

function item({ first: { id, level, cause, fix }, alike }: FindingGroup): HTMLElement {
  const more =
    alike.length > 0 ? [html('p', 'alike dim', printable(`${alike.length} more like it: ${alike.join(', ')}`))] : []
  return html(
    'li',
    level,
    html('code', '', printable(id)),
    html('p', '', printable(cause)),
    html('p', 'dim', printable(fix)),
    ...more,
  )
}

export function drawFindings({ findings }: Status): void {
  const faults = findings.filter(({ level }) => level === 'fault').length
  setText('finding-counts', `${count(faults, 'fault')}, ${count(findings.length - faults, 'note')}`)
  const clear = faults > 0 ? [] : [html('li', 'clear', findings.length > 0 ? 'No fault.' : 'Nothing found.')]
  fill(byId('findings'), [...clear, ...groupFindings(findings).map(item)])
}
