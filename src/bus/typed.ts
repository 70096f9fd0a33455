// Between a topic's values and the strings that the rest of the bus deals in.

import { CraftbusError, reasonOf } from '../base/errors.ts'
import { describeIssues } from '../base/issues.ts'
import { type Logger, log } from '../base/logger.ts'
import { printable } from '../base/text.ts'
import type { Message } from '../message/message.ts'
import type { RequestHandler } from './answering.ts'
import type { Replies } from './asking.ts'
import type { MessageHandler } from './handlers.ts'
import { readPayload, type Topic, writePayload } from './topic.ts'

export type TopicHandler<Value, Result = unknown> = (value: Value, message: Message) => Result

export function typedHandler(topic: Topic, handler: TopicHandler<unknown>, logger: Logger): MessageHandler {
  return (message) => {
    const deliver = (result: Awaited<ReturnType<typeof readPayload>>): unknown => {
      if (!result.issues) return handler(result.value, message)
      const problem = describeIssues(result.issues)
      return log(logger, 'warn', `Discarded an invalid ${message.type} payload from ${message.origin}: ${problem}`)
    }
    const result = readPayload(topic, message.payload)
    return result instanceof Promise ? result.then(deliver) : deliver(result)
  }
}

export function typedResponder(topic: Topic, handler: TopicHandler<unknown>): RequestHandler {
  return async (request) => {
    const asked = await readPayload(topic, request.payload)
    if (asked.issues) throw new Error(`the request is invalid: ${describeIssues(asked.issues)}`)
    const answer = await handler(asked.value, request)
    if (!topic.reply) return answer
    const written = writePayload({ ...topic, schema: topic.reply }, answer)
    if ('problem' in written) throw new Error(`the reply is invalid: ${written.problem}`)
    return written.payload
  }
}

export function requestPayload(topic: Topic, value: unknown): string {
  const written = writePayload(topic, value)
  if ('payload' in written) return written.payload
  throw new CraftbusError('INVALID_MESSAGE', printable(`The request ${topic.type} is invalid: ${written.problem}`))
}

export async function readReply(topic: Topic, origin: string, payload: string): Promise<unknown> {
  if (!topic.reply) return payload
  const result = await readPayload({ ...topic, schema: topic.reply }, payload)
  if (!result.issues) return result.value
  const problem = `${origin} gave an invalid reply to ${topic.type}: ${describeIssues(result.issues)}`
  throw new CraftbusError('HANDLER_FAILED', printable(problem))
}

/** A member whose reply is invalid is logged, and missing. */
export async function readReplies(topic: Topic, raw: Replies, logger: Logger): Promise<Replies<unknown>> {
  const replies = new Map<string, unknown>()
  const missing = [...raw.missing]
  for (const [origin, payload] of raw.replies) {
    try {
      replies.set(origin, await readReply(topic, origin, payload))
    } catch (error) {
      log(logger, 'warn', reasonOf(error))
      missing.push(origin)
    }
  }
  return { replies, missing: missing.sort() }
}
