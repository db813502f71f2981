"""The protocols through which applications call agents. They translate, and hold no rule."""
