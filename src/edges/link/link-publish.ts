// What a link's message does, once it is admitted. Most are published, and some are meant for the relay itself.
import { isBlank, Message } from '../../message/message.ts'
import {
  CANCEL,
  FAILED,
  GAP,
  isReserved,
  isTracking,
  LOST,
  REQUEST,
  unpackAddressed,
  WRITING,
  WRITTEN,
} from '../../message/reserved.ts'
import { publishedType } from '../../protocol/link/used-types.ts'
import type { Channel } from '../../relay/channel.ts'
import { beginSave, endSave, noteType } from '../../relay/debts.ts'
import { enveloped } from '../../relay/envelope.ts'
import { holderOf, OVER_QUOTA } from '../../relay/quota.ts'
import { failure, requestBytes } from '../../relay/requests.ts'
import type { Admitted } from './admission.ts'

const MAX_ID_LENGTH = 256

/** Returns why the relay cannot keep what the message asks it to, if it cannot. */
export function linkPublish(channel: Channel, envelope: Admitted): string | undefined {
  const { session, label, from } = envelope
  const { type, origin, payload } = label.message
  if (isReserved(type)) {
    if (type === REQUEST) return ask(channel, envelope)
    if (type === WRITING || type === WRITTEN) return noteSave(channel, envelope)
    if (type === CANCEL) return void channel.requests.cancel(origin, payload)
    if (type === LOST || (type === GAP && !payload && from.grant.types)) return void putInDoubt(channel, envelope)
    if (isTracking(type)) return undefined
  }
  const used = session && !session.debts.published.has(type) && publishedType(label.message)
  if (used) noteType(channel.quota, session, 'published', used)
  return void channel.publish(envelope)
}

function ask(channel: Channel, envelope: Admitted): string | undefined {
  const { message, addressed } = envelope.label
  const { id = '', to = '', type = '' } = addressed ?? {}
  if (id.length > MAX_ID_LENGTH) return `A request's id may have ${MAX_ID_LENGTH} characters`
  if (!addressed || channel.quota.fits(holderOf(envelope.from), requestBytes(addressed, message.origin)))
    return void channel.publish(envelope)
  channel.say(failure({ asker: message.origin, type, id }, to, FAILED, OVER_QUOTA))
  return `It did not run, since ${OVER_QUOTA}`
}

/** The end of a save stands for the announcement of its key. */
function noteSave(channel: Channel, { session, label, from }: Admitted): string | undefined {
  const { type: step, origin, payload: notice } = label.message
  const { type = '', id = '', payload: key } = unpackAddressed(notice) ?? {}
  if (!session || isBlank(type) || isReserved(type)) return undefined
  const announcement = new Message(type, origin, key)
  if (step === WRITING)
    return beginSave(channel.quota, session, id, announcement, notice)
      ? undefined
      : `The save goes ahead, but ${OVER_QUOTA}`
  endSave(channel.quota, session, id)
  noteType(channel.quota, session, 'updated', type)
  return void channel.publish(enveloped(channel.name, announcement, from, session))
}

/** A token that may publish only some types cannot have lost or changed any others. */
function putInDoubt(channel: Channel, { session, label, from }: Admitted): void {
  const { type: notice, origin, payload } = label.message
  const { types = [''] } = from.grant
  const lostAt = channel.clock() - Math.max(0, Number(payload) || 0)
  from.pace?.spend(types.length, performance.now())
  for (const type of types) {
    if (notice === LOST) channel.gap({ reason: 'missed', origin, type }, { lostAt })
    else linkPublish(channel, { ...enveloped(channel.name, new Message(GAP, origin, type), from), session } as Admitted)
  }
}
