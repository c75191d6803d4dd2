"""A task's way from open to done: claims, holds, questions, approvals and delivery."""
