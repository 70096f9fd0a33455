import { testConversations } from '../support/conversation.ts'
import { javaMembers } from './shared-jvm.ts'

testConversations(javaMembers())
