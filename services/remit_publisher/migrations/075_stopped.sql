-- Why no publisher will be ordered again, if the controller's query says so.
ALTER TABLE questions ADD COLUMN stopped text;
